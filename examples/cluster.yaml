# A real cluster on the machine lab, with a small web server on it: `npm run example:cluster`.
# The lab has Kubernetes v1.33.4 and v1.34.3, and its machines need no network plugin.
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: demo
  labels:
    hello: "true"
spec:
  clusterNetwork:
    pods:
      cidrBlocks: [10.244.0.0/16]
  infrastructureRef:
    apiGroup: infrastructure.cluster.x-k8s.io
    kind: LabCluster
    name: demo
  controlPlaneRef:
    apiGroup: controlplane.cluster.x-k8s.io
    kind: KubeadmControlPlane
    name: demo-control-plane
---
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
kind: LabCluster
metadata:
  name: demo
spec: {}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
kind: LabMachineTemplate
metadata:
  name: demo
spec:
  template:
    spec: {}
---
apiVersion: controlplane.cluster.x-k8s.io/v1beta2
kind: KubeadmControlPlane
metadata:
  name: demo-control-plane
spec:
  replicas: 1
  version: v1.33.4
  machineTemplate:
    spec:
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: LabMachineTemplate
        name: demo
  kubeadmConfigSpec:
    initConfiguration:
      nodeRegistration:
        kubeletExtraArgs:
          - name: provider-id
            value: "{{ ds.meta_data.provider_id }}"
    joinConfiguration:
      nodeRegistration:
        kubeletExtraArgs:
          - name: provider-id
            value: "{{ ds.meta_data.provider_id }}"
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata:
  name: demo-workers
spec:
  clusterName: demo
  replicas: 1
  template:
    spec:
      clusterName: demo
      version: v1.33.4
      bootstrap:
        configRef:
          apiGroup: bootstrap.cluster.x-k8s.io
          kind: KubeadmConfigTemplate
          name: demo-workers
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: LabMachineTemplate
        name: demo
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: KubeadmConfigTemplate
metadata:
  name: demo-workers
spec:
  template:
    spec:
      joinConfiguration:
        nodeRegistration:
          kubeletExtraArgs:
            - name: provider-id
              value: "{{ ds.meta_data.provider_id }}"
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineHealthCheck
metadata:
  name: demo
spec:
  clusterName: demo
  selector:
    matchLabels:
      cluster.x-k8s.io/cluster-name: demo
  checks:
    unhealthyNodeConditions:
      - type: Ready
        status: Unknown
        timeoutSeconds: 30
---
apiVersion: addons.cluster.x-k8s.io/v1beta2
kind: ClusterResourceSet
metadata:
  name: hello
spec:
  clusterSelector:
    matchLabels:
      hello: "true"
  resources:
    - kind: ConfigMap
      name: hello
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: hello
data:
  hello.yaml: |
    apiVersion: apps/v1
    kind: Deployment
    metadata:
      name: hello
      namespace: default
    spec:
      replicas: 3
      selector:
        matchLabels: {app: hello}
      template:
        metadata:
          labels: {app: hello}
        spec:
          terminationGracePeriodSeconds: 1
          containers:
            - name: hello
              image: lab.test/busybox:1
              command: [sh, -c, 'echo "Hello from $HOSTNAME" > /tmp/index.html && exec httpd -f -p 8080 -h /tmp']
              readinessProbe:
                httpGet: {port: 8080}
                periodSeconds: 2
                timeoutSeconds: 10
    ---
    apiVersion: v1
    kind: Service
    metadata:
      name: hello
      namespace: default
    spec:
      type: NodePort
      selector: {app: hello}
      ports:
        - {port: 80, targetPort: 8080, nodePort: 30080}
    ---
    apiVersion: policy/v1
    kind: PodDisruptionBudget
    metadata:
      name: hello
      namespace: default
    spec:
      minAvailable: 2
      # Otherwise the Pods of a Node that has died hold up its drain for five minutes.
      unhealthyPodEvictionPolicy: AlwaysAllow
      selector:
        matchLabels: {app: hello}
