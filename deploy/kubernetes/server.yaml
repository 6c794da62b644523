# It will not start until the home has an API key, and speaks no TLS: end that at your ingress.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: mnemolog-server
spec:
  replicas: 2
  selector:
    matchLabels: { app: mnemolog, role: server }
  template:
    metadata:
      labels: { app: mnemolog, role: server }
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8420"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: server
          image: mnemolog
          args: [serve, --host, 0.0.0.0, --port, "8420"]
          envFrom:
            - secretRef: { name: mnemolog }
          ports:
            - { name: http, containerPort: 8420 }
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
            requests: { cpu: "1", memory: 1Gi }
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
  name: mnemolog
spec:
  selector: { app: mnemolog, role: server }
  ports:
    - { name: http, port: 8420, targetPort: http }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: mnemolog-server
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: mnemolog, role: server }
