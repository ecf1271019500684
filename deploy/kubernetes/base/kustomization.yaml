# One agent with its own sidecar on SQLite. docs/deploy.md shows how to make the two Secrets.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [agent.yaml, store.yaml]
images:
  - { name: sendlatch, newTag: 0.2.0 } # Add newName with your registry.
