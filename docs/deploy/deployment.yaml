# The worker of one sending database. Set the image to yours, and first:
#
#   kubectl create secret generic amends-worker \
#     --from-literal=AMENDS_DATABASE_URL=postgres://... \
#     --from-literal=AMENDS_REDIS_URL=redis://... \
#     --from-literal=AMENDS_CONSOLE_TOKEN=$(openssl rand -hex 16)
#
# For the console: kubectl port-forward deployment/amends-worker 8472:8080
apiVersion: apps/v1
kind: Deployment
metadata:
  name: amends-worker
spec:
  replicas: 2 # There is no leader, and more of them do not mean more sends.
  selector:
    matchLabels: {app.kubernetes.io/name: amends-worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: amends-worker}
    spec:
      automountServiceAccountToken: false
      # A Service named amends-anything would add AMENDS_ variables.
      enableServiceLinks: false
      containers:
        - name: worker
          image: registry.example.com/amends:v1.1.0
          command: [worker, run]
          envFrom:
            - secretRef: {name: amends-worker}
          env:
            - {name: AMENDS_LOG_FORMAT, value: json}
          ports:
            - {name: http, containerPort: 8080} # The probes, /metrics and the console.
          # Not /readyz: a restart does not end an outage of the database or Redis.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
          resources:
            requests: {cpu: 50m, memory: 64Mi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
