# An agent's pod may reach DNS, PostgreSQL and HTTPS, and so no SMTP port. Narrow these to your hosts.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: agent
spec:
  podSelector:
    matchLabels: { app: agent }
  policyTypes: [Egress]
  egress:
    - ports:
        - { port: 53, protocol: UDP }
        - { port: 53, protocol: TCP }
        - { port: 5432, protocol: TCP }
        - { port: 443, protocol: TCP }
