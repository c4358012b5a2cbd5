# In place of deployment.yaml, and with the same Secret. Set the image to yours.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: amends-resend
spec:
  schedule: "* * * * *"
  concurrencyPolicy: Forbid # An overlap would be safe, but of no use.
  jobTemplate:
    spec:
      backoffLimit: 0 # The next run is the retry.
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          enableServiceLinks: false
          containers:
            - name: worker
              image: registry.example.com/amends:v1.1.0
              command: [worker, resend, --timeout=50s]
              envFrom:
                - secretRef: {name: amends-worker}
              resources:
                requests: {cpu: 50m, memory: 64Mi}
              securityContext:
                runAsNonRoot: true
                readOnlyRootFilesystem: true
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
                seccompProfile: {type: RuntimeDefault}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: amends-purge
spec:
  schedule: "*/10 * * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          enableServiceLinks: false
          containers:
            - name: worker
              image: registry.example.com/amends:v1.1.0
              command: [worker, purge]
              envFrom:
                - secretRef: {name: amends-worker}
              resources:
                requests: {cpu: 50m, memory: 64Mi}
              securityContext:
                runAsNonRoot: true
                readOnlyRootFilesystem: true
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
                seccompProfile: {type: RuntimeDefault}
