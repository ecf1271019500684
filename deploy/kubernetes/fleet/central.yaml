apiVersion: apps/v1
kind: Deployment
metadata:
  name: sendlatch-central
spec:
  replicas: 1
  strategy: { type: Recreate }
  selector:
    matchLabels: { app: sendlatch-central }
  template:
    metadata:
      labels: { app: sendlatch-central }
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10000
        fsGroup: 10000
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: sendlatch
          image: sendlatch
          command: [sendlatch, serve]
          env:
            - { name: SENDLATCH_LISTEN, value: "0.0.0.0:7443" }
            - { name: SENDLATCH_TLS__CERT, value: /etc/central/tls.crt }
            - { name: SENDLATCH_TLS__KEY, value: /etc/central/tls.key }
            - { name: SENDLATCH_WEB, value: "0.0.0.0:8750" }
            - { name: SENDLATCH_METRICS, value: "0.0.0.0:9464" }
            - { name: SENDLATCH_AUDIT__KEY, value: /etc/central/signing.key }
            - { name: SENDLATCH_TENANTS__DEFAULT__MAIL__PASSWORD_FILE, value: /etc/central/mail.password }
            - name: SENDLATCH_TENANTS__DEFAULT__MAIL__URL
              valueFrom:
                secretKeyRef: { name: sendlatch-central, key: mail.url }
            - name: SENDLATCH_STORE
              valueFrom:
                secretKeyRef: { name: sendlatch-store, key: url }
            # For the probe. The certificate must also name localhost.
            - { name: SENDLATCH_TARGET, value: "localhost:7443" }
            - { name: SENDLATCH_TLS_CA, value: /etc/central/ca.crt }
          ports:
            - { name: grpc, containerPort: 7443 }
            - { name: page, containerPort: 8750 }
            - { name: metrics, containerPort: 9464 }
          readinessProbe:
            exec: { command: [sendlatch, health, --ready] }
            timeoutSeconds: 3
          resources:
            requests: { cpu: 100m, memory: 256Mi }
            limits: { memory: 2Gi }
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/sendlatch, readOnly: true }
            - { name: central, mountPath: /etc/central, readOnly: true }
            - { name: data, mountPath: /var/lib/sendlatch } # The signed checkpoints.
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: config
          secret: { secretName: sendlatch-config, defaultMode: 0440 }
        - name: central
          secret: { secretName: sendlatch-central, defaultMode: 0440 }
        - name: data
          persistentVolumeClaim: { claimName: sendlatch-data }
        - name: tmp
          emptyDir: { medium: Memory, sizeLimit: 16Mi }
---
# gRPC for adapters and reviewers that run elsewhere. Put the page behind an Ingress with TLS.
apiVersion: v1
kind: Service
metadata:
  name: sendlatch
spec:
  selector: { app: sendlatch-central }
  ports:
    - { name: grpc, port: 7443 }
    - { name: page, port: 8750 }
