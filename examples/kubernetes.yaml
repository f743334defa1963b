# Runs a rankwise program as an indexed Job of 4 ranks. Set the image and the command, and then:
#   rankwise secret secret && kubectl create secret generic rankwise --from-file=secret
#   kubectl apply -f kubernetes.yaml
apiVersion: v1
kind: Service
metadata:
  name: rankwise
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    batch.kubernetes.io/job-name: rankwise
---
apiVersion: batch/v1
kind: Job
metadata:
  name: rankwise
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  # A rank that starts again cannot rejoin its job.
  backoffLimit: 0
  template:
    spec:
      subdomain: rankwise
      restartPolicy: Never
      containers:
        - name: rank
          image: registry.example/solver:latest
          command: [/solver]
          env:
            - { name: RANKWISE_SIZE, value: "4" }
            - { name: RANKWISE_COORDINATOR, value: "rankwise-0.rankwise" }
            - { name: RANKWISE_SECRET_FILE, value: "/etc/rankwise/secret" }
            - name: RANKWISE_JOB
              valueFrom:
                fieldRef:
                  fieldPath: metadata.labels['batch.kubernetes.io/controller-uid']
            # Pulling the image may take some pods much longer than others.
            - { name: RANKWISE_START_TIMEOUT, value: "600" }
          volumeMounts:
            - { name: secret, mountPath: /etc/rankwise, readOnly: true }
      securityContext:
        fsGroup: 1000
      volumes:
        - name: secret
          secret:
            secretName: rankwise
            defaultMode: 288 # 0440
