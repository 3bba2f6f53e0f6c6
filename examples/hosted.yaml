# A hosted cluster on the simulated provider: nothing real is created.
apiVersion: ironherd.io/v1alpha1
kind: HostedCluster
metadata:
  name: team
spec:
  platform:
    type: Simulated
  controlPlaneEndpoint:
    host: api.team.invalid
    port: 6443
  ignitionEndpoint:
    url: https://ignition.team.invalid/ignition
---
apiVersion: ironherd.io/v1alpha1
kind: NodePool
metadata:
  name: team-workers
spec:
  clusterName: team
  replicas: 2
  platform:
    type: Simulated
    simulated:
      cpus: 4
  nodeLabels:
    team: blue
  management:
    autoRepair: true
