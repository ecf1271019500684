# Many agents on one PostgreSQL. Review, mail and signing move to a central instance, so that
# an agent's pod holds no mail credential and needs no route to the mail server.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base, central.yaml, network.yaml]
images:
  - { name: sendlatch, newTag: 0.2.0 } # Add newName with your registry.
patches:
  - path: agent.yaml
