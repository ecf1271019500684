apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: sendlatch-data
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: { storage: 10Gi }
