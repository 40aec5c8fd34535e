# The daemon, for the actions and kubernetes runners or for script recipes that measure elsewhere.
# The local runner with GPUs, and the slurm runner, belong on the host.
#
#   docker build -f packaging/Dockerfile --build-arg VERSION="$(git describe --tags --always)" -t nightjar .
#   docker run --rm nightjar demo --engine simulated
#   docker run -d -e GITHUB_TOKEN -v "$PWD/nightjar.yaml:/etc/nightjar/nightjar.yaml:ro" -v nightjar:/var/lib/nightjar nightjar

FROM --platform=$BUILDPLATFORM golang:1.26-trixie AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION=devel
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
    go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o /nightjar ./cmd/nightjar
# Charts are rendered by Helm itself. Go installs a cross-compiled program one folder deeper.
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go install -ldflags "-s -w" helm.sh/helm/v4/cmd/helm@v4.2.0 \
    && find /go/bin -name helm -type f -exec mv {} /helm \;

FROM debian:trixie-slim
# Workers are detached from the daemon, so an init must reap them.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates git openssh-client tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home --home-dir /var/lib/nightjar nightjar \
    && mkdir /etc/nightjar
COPY --from=build /nightjar /helm /usr/local/bin/
COPY --from=registry.k8s.io/kubectl:v1.34.3 /bin/kubectl /usr/local/bin/
USER 10001
# Every command finds the settings here, and its state in the volume.
WORKDIR /etc/nightjar
ENV XDG_STATE_HOME=/var/lib/nightjar
VOLUME /var/lib/nightjar
ENTRYPOINT ["tini", "--", "nightjar"]
CMD ["serve"]
