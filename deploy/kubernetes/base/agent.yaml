apiVersion: apps/v1
kind: Deployment
metadata:
  name: agent
spec:
  replicas: 1
  strategy: { type: Recreate }
  selector:
    matchLabels: { app: agent }
  template:
    metadata:
      labels: { app: agent }
    spec:
      # With an API token, the agent might read the Secrets that it is not given.
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60 # `sendlatch prestop` counts on at least this.
      securityContext:
        runAsNonRoot: true
        runAsGroup: 10000
        fsGroup: 10000
        seccompProfile: { type: RuntimeDefault }
      initContainers:
        - name: sendlatch
          image: sendlatch
          restartPolicy: Always # A native sidecar: up before the agent, and stopped after it.
          command: [sendlatch, serve]
          env:
            - { name: SENDLATCH_WEB, value: "127.0.0.1:8750" }
          # This hook runs as soon as the pod is deleted. SIGTERM comes only once the agent has ended, which can
          # leave 2 seconds.
          lifecycle:
            preStop:
              exec: { command: [sendlatch, prestop] }
          # Kubernetes' own gRPC probe dials the pod's IP, and cannot reach a socket.
          startupProbe:
            exec: { command: [sendlatch, health, --ready] }
            periodSeconds: 1
            timeoutSeconds: 3
            failureThreshold: 60
          # No liveness probe: a restart does not mend a store, and the sidecar recovers unaided.
          readinessProbe:
            exec: { command: [sendlatch, health, --ready] }
            timeoutSeconds: 3
          resources:
            requests: { cpu: 50m, memory: 128Mi }
            limits: { memory: 1Gi }
          securityContext:
            runAsUser: 10001
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: socket, mountPath: /run/sendlatch }
            - { name: config, mountPath: /etc/sendlatch, readOnly: true }
            - { name: data, mountPath: /var/lib/sendlatch }
            - { name: tmp, mountPath: /tmp }
      containers:
        - name: agent
          image: sendlatch # Your agent's image and command go here.
          command: [sleep, infinity]
          env:
            - { name: SENDLATCH_TARGET, value: "unix:/run/sendlatch/gate.sock" }
            - { name: SENDLATCH_TOKEN_FILE, value: /run/agent/token }
          resources:
            requests: { cpu: 50m, memory: 128Mi }
            limits: { memory: 512Mi }
          securityContext:
            runAsUser: 10002
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            # Read-only, so that the agent can use the socket and cannot replace it.
            - { name: socket, mountPath: /run/sendlatch, readOnly: true }
            - { name: agent-token, mountPath: /run/agent, readOnly: true }
      volumes:
        - name: socket
          emptyDir: { medium: Memory, sizeLimit: 1Mi }
        - name: tmp
          emptyDir: { medium: Memory, sizeLimit: 16Mi }
        - name: config
          secret: { secretName: sendlatch-config, defaultMode: 0440 }
        - name: agent-token
          secret: { secretName: agent-token, defaultMode: 0440 }
        - name: data
          persistentVolumeClaim: { claimName: sendlatch-data }
