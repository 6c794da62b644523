# Bring your own Kafka and bucket: edit mnemolog.toml, and see docs/operations.md for the secret.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - redis.yaml
  - server.yaml
  - worker.yaml
configMapGenerator:
  - name: mnemolog
    files: [mnemolog.toml]
images:
  - name: mnemolog
    newName: registry.example.com/mnemolog
    newTag: 0.1.0
