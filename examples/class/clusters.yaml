# Three clusters of the class in class.yaml.
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: staging
  labels:
    ironherd.io/wave: "1"
spec:
  topology:
    classRef:
      name: standard
    version: v1.34.0
    controlPlane:
      replicas: 1
    workers:
      machineDeployments:
        - class: worker
          name: general
          replicas: 2
    variables:
      - name: cpus
        value: 4
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: east
  labels:
    ironherd.io/wave: "2"
spec:
  topology:
    classRef:
      name: standard
    version: v1.34.0
    controlPlane:
      replicas: 1
    workers:
      machineDeployments:
        - class: worker
          name: general
          replicas: 2
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: west
  labels:
    ironherd.io/wave: "2"
spec:
  topology:
    classRef:
      name: standard
    version: v1.34.0
    controlPlane:
      replicas: 1
    workers:
      machineDeployments:
        - class: worker
          name: general
          replicas: 2
