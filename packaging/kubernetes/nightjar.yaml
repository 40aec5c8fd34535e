repo: https://github.com/example/deployments
forge: {kind: github}
runner:
  kind: kubernetes
  kubernetes:
    image: registry.example.com/nightjar:latest
