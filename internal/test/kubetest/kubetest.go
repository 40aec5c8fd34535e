// Package kubetest starts a real Kubernetes control plane for a test: etcd, the API
// server, the controller manager and the scheduler, all on loopback. It never starts
// a kubelet, which would rewrite settings of the whole machine. A stand-in runs the
// containers of bound pods as plain processes.
package kubetest

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"nightjar/internal/test/testenv"
)

// Namespace is where the shipped manifests are applied.
const Namespace = "nightjar"

// Cluster is a running control plane, with the manifests of packaging/kubernetes applied.
// No controller acts on their Deployment.
type Cluster struct {
	// Config is a kubeconfig of Nightjar's service account, which has only the shipped permissions.
	Config string

	t      testing.TB
	dir    string
	url    string
	token  string // the administrator's
	client *http.Client
}

// Start starts a cluster without nodes, which is stopped when the test ends.
func Start(t testing.TB) *Cluster {
	t.Helper()
	for _, name := range []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl"} {
		testenv.Program(t, name)
	}
	c := &Cluster{t: t, dir: t.TempDir(), token: rand.Text()}
	t.Setenv("KUBECACHEDIR", c.path("cache"))
	c.startAPI()
	admin := c.kubeconfig("admin", c.token)
	common := []string{"--kubeconfig", admin, "--secure-port=0", "--leader-elect=false"}
	c.daemon("kube-controller-manager", append(common, "--controllers=job,garbagecollector,serviceaccount")...)
	c.daemon("kube-scheduler", common...)

	c.Kubectl("", "create", "namespace", Namespace)
	c.Kubectl("", "apply", "--kustomize", filepath.Join(testenv.Root(), "packaging", "kubernetes"))
	c.Config = c.Account("nightjar")
	c.await("the controllers", func() bool {
		return c.call(http.MethodGet, "/api/v1/namespaces/"+Namespace+"/serviceaccounts/default", nil, nil) == nil
	})
	return c
}

func (c *Cluster) startAPI() {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	c.must(err)
	block := &pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}
	signer := c.write("signer.pem", string(pem.EncodeToMemory(block)))
	ports := c.freePorts(3)
	store, peer := "http://127.0.0.1:"+ports[0], "http://127.0.0.1:"+ports[1]
	c.url = "https://127.0.0.1:" + ports[2]
	c.daemon("etcd", "--data-dir", c.path("etcd-data"), "--unsafe-no-fsync", "--log-level=warn",
		"--listen-client-urls", store, "--advertise-client-urls", store,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default="+peer)
	c.daemon("kube-apiserver", "--etcd-servers", store, "--cert-dir", c.dir,
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--secure-port", ports[2],
		"--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.0.0.0/24",
		"--authorization-mode=RBAC", "--token-auth-file", c.write("tokens.csv", c.token+",admin,admin,system:masters\n"),
		"--service-account-issuer", c.url, "--service-account-key-file", signer, "--service-account-signing-key-file", signer,
		"--disable-admission-plugins=TaintNodesByCondition", "--enable-priority-and-fairness=false")
	c.await("the API server", func() bool {
		certificates, _ := os.ReadFile(c.path("apiserver.crt"))
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(certificates)
		transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true}
		c.client = &http.Client{Transport: transport}
		defer c.client.CloseIdleConnections()
		return c.call(http.MethodGet, "/readyz", nil, nil) == nil
	})
}

// Account returns a kubeconfig of one of the namespace's service accounts.
func (c *Cluster) Account(name string) string {
	return c.kubeconfig(name, c.Kubectl("", "create", "token", name))
}

func (c *Cluster) kubeconfig(name, token string) string {
	return c.write(name+".kubeconfig", fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: test,
clusters: [{name: test, cluster: {server: %q, certificate-authority: %q}}],
users: [{name: test, user: {token: %q}}],
contexts: [{name: test, context: {cluster: test, user: test, namespace: %s}}]}`,
		c.url, c.path("apiserver.crt"), token, Namespace))
}

// Kubectl runs kubectl as the administrator, and returns what it printed.
func (c *Cluster) Kubectl(input string, args ...string) string {
	c.t.Helper()
	cmd := exec.Command("kubectl", append([]string{"--kubeconfig", c.path("admin.kubeconfig")}, args...)...)
	var stderr bytes.Buffer
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &stderr
	out, err := cmd.Output()
	if err != nil {
		c.t.Errorf("kubectl %s: %v\n%s", strings.Join(args, " "), err, &stderr)
	}
	return strings.TrimSpace(string(out))
}

// Evict evicts a pod, as draining its node does.
func (c *Cluster) Evict(pod string) error {
	eviction := object{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": object{"name": pod}}
	return c.call(http.MethodPost, podPath(pod)+"/eviction", eviction, nil)
}

type object = map[string]any

func podPath(name string) string { return "/api/v1/namespaces/" + Namespace + "/pods/" + name }

func (c *Cluster) request(ctx context.Context, method, path string, body any) (io.ReadCloser, error) {
	var data []byte
	if body != nil {
		data, _ = json.Marshal(body) // it holds only plain values
	}
	request, err := http.NewRequestWithContext(ctx, method, c.url+path, bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+c.token)
	request.Header.Set("Content-Type", "application/json")
	if method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}
	response, err := c.client.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode/100 != 2 {
		defer response.Body.Close()
		said, _ := io.ReadAll(response.Body)
		return nil, fmt.Errorf("%s %s: %s", method, path, said)
	}
	return response.Body, nil
}

// call asks the API server as the administrator, and reads any answer into reply.
func (c *Cluster) call(method, path string, body, reply any) error {
	answer, err := c.request(context.Background(), method, path, body)
	if err != nil {
		return err
	}
	defer answer.Close()
	if reply == nil {
		return nil
	}
	return json.NewDecoder(answer).Decode(reply)
}

func (c *Cluster) path(name string) string { return filepath.Join(c.dir, name) }

func (c *Cluster) write(name, text string) string {
	c.must(os.WriteFile(c.path(name), []byte(text), 0o600))
	return c.path(name)
}

func (c *Cluster) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c *Cluster) freePorts(n int) (ports []string) {
	for range n {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		c.must(err)
		defer listener.Close() //nolint:gocritic // all are held at once, so that they differ
		_, port, _ := net.SplitHostPort(listener.Addr().String())
		ports = append(ports, port)
	}
	return ports
}

// tethered runs a program until its input closes, so that it also ends if the test is killed.
const tethered = `"$@" & read _; kill -9 $!; wait`

func (c *Cluster) daemon(name string, args ...string) {
	log, err := os.Create(c.path(name + ".log"))
	c.must(err)
	defer log.Close()
	cmd := exec.Command("sh", append([]string{"-c", tethered, "sh", name}, args...)...)
	cmd.Stdout, cmd.Stderr = log, log
	tether, err := cmd.StdinPipe()
	c.must(err)
	c.must(cmd.Start())
	c.t.Cleanup(func() {
		tether.Close()
		_ = cmd.Wait()
	})
}

func (c *Cluster) await(what string, done func() bool) {
	c.t.Helper()
	for start := time.Now(); !done(); time.Sleep(200 * time.Millisecond) {
		if time.Since(start) > 3*time.Minute {
			logs, _ := filepath.Glob(c.path("*.log"))
			for _, name := range logs {
				data, _ := os.ReadFile(name)
				c.t.Logf("%s ends:\n%s", filepath.Base(name), data[max(0, len(data)-2000):])
			}
			c.t.Fatalf("gave up waiting for %s", what)
		}
	}
}
