# A cache, so it has no volume and saves nothing: on disk, erased text would stay.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: mnemolog-redis
spec:
  replicas: 1
  strategy: { type: Recreate } # with two at once, an erasure would check only one
  selector:
    matchLabels: { app: mnemolog, role: redis }
  template:
    metadata:
      labels: { app: mnemolog, role: redis }
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: redis
          image: redis:8-alpine
          args:
            - redis-server
            - --save
            - ""
            - --appendonly
            - "no"
            - --maxmemory
            - 1gb
            - --maxmemory-policy
            - allkeys-lru
            - --requirepass
            - $(REDIS_PASSWORD)
          env:
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: { name: mnemolog, key: REDIS_PASSWORD }
          ports:
            - { name: redis, containerPort: 6379 }
          readinessProbe:
            tcpSocket: { port: redis }
          resources:
            requests: { cpu: 250m, memory: 1536Mi }
            limits: { memory: 1536Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
---
apiVersion: v1
kind: Service
metadata:
  name: mnemolog-redis
spec:
  selector: { app: mnemolog, role: redis }
  ports:
    - { name: redis, port: 6379, targetPort: redis }
