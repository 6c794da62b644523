# Workers keep no state. They are a StatefulSet for the stable name, with which one that restarts
# takes its partitions back at once.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: mnemolog-worker
spec:
  replicas: 2
  serviceName: mnemolog-worker
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app: mnemolog, role: worker }
  template:
    metadata:
      labels: { app: mnemolog, role: worker }
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8421"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: worker
          image: mnemolog
          args: [worker, --name, $(POD_NAME), --host, 0.0.0.0, --port, "8421"]
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: { fieldPath: metadata.name }
          envFrom:
            - secretRef: { name: mnemolog }
          ports:
            - { name: http, containerPort: 8421 }
          startupProbe:
            httpGet: { path: /healthz, port: http }
            failureThreshold: 18
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            timeoutSeconds: 10
          resources:
            requests: { cpu: "2", memory: 1Gi }
            limits: { memory: 3Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: home, mountPath: /var/lib/mnemolog }
            - { name: settings, mountPath: /var/lib/mnemolog/mnemolog.toml, subPath: mnemolog.toml }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: home, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
        - { name: settings, configMap: { name: mnemolog } }
---
apiVersion: v1
kind: Service
metadata:
  name: mnemolog-worker
spec:
  clusterIP: None
  selector: { app: mnemolog, role: worker }
  ports:
    - { name: http, port: 8421, targetPort: http }
