# A run on KubeRay. Put your image in both places, then: kubectl apply -f deploy/rayjob.yaml
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: sparring-runs
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 20Gi
---
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: sparring
spec:
  entrypoint: sparring train leduc-p2sro runtime=ray runtime.address=auto resume=auto out=/runs/leduc
  # Each retry gets a new cluster, and goes on from the last checkpoint on the volume.
  backoffLimit: 10
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    headGroupSpec:
      # The driver runs here, beside the run folder. Workers go to the other pods, which need no volume.
      rayStartParams:
        num-cpus: "0"
      template:
        spec:
          securityContext:
            fsGroup: 1000
          containers:
            - name: head
              image: sparring:latest
              resources:
                limits: {cpu: "2", memory: 8Gi}
              volumeMounts:
                - {name: runs, mountPath: /runs}
          volumes:
            - name: runs
              persistentVolumeClaim:
                claimName: sparring-runs
    workerGroupSpecs:
      - groupName: workers
        replicas: 2
        minReplicas: 1
        maxReplicas: 16
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: sparring:latest
                resources:
                  limits: {cpu: "4", memory: 8Gi}
