apiVersion: apps/v1
kind: Deployment
metadata:
  name: agent
spec:
  replicas: 3
  strategy: { type: RollingUpdate }
  template:
    spec:
      initContainers:
        - name: sendlatch
          env:
            - { name: SENDLATCH_WEB, value: "off" }
            - { name: SENDLATCH_AUDIT__KEY, value: "off" }
            - name: SENDLATCH_STORE
              valueFrom:
                secretKeyRef: { name: sendlatch-store, key: url }
      volumes:
        - name: data
          persistentVolumeClaim: null
          emptyDir: { sizeLimit: 1Mi }
