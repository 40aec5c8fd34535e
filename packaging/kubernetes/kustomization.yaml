# Set the namespace and the image here, and the repository and the same image in nightjar.yaml.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: nightjar
images:
  - {name: nightjar, newName: registry.example.com/nightjar, newTag: latest}
resources: [access.yaml, daemon.yaml]
configMapGenerator:
  - {name: nightjar, files: [nightjar.yaml]}
