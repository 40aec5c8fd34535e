apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: nightjar
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 20Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: nightjar
spec:
  replicas: 1
  strategy: {type: Recreate} # the store has one writer
  selector:
    matchLabels: {app.kubernetes.io/name: nightjar}
  template:
    metadata:
      labels: {app.kubernetes.io/name: nightjar}
    spec:
      serviceAccountName: nightjar
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch # or each restart would open the state's files to the group
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: nightjar
          image: nightjar
          envFrom:
            - secretRef: {name: nightjar, optional: true} # GITHUB_TOKEN
          resources:
            requests: {cpu: 100m, memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /etc/nightjar, readOnly: true}
            - {name: state, mountPath: /var/lib/nightjar}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: settings, configMap: {name: nightjar}}
        - {name: state, persistentVolumeClaim: {claimName: nightjar}}
        - {name: tmp, emptyDir: {}}
