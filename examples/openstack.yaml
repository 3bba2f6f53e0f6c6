# A network, security groups and two workers on OpenStack, for a control plane that runs elsewhere.
# `npm run example:openstack` runs it on a real OpenStack on this machine. See docs/openstack.md.
apiVersion: v1
kind: Secret
metadata:
  name: demo-clouds
data:
  clouds.yaml: ${OPENSTACK_CLOUD_YAML_B64}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: demo
spec:
  infrastructureRef:
    apiGroup: infrastructure.cluster.x-k8s.io
    kind: OpenStackCluster
    name: demo
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: OpenStackCluster
metadata:
  name: demo
spec:
  identityRef:
    name: demo-clouds
    cloudName: ${OPENSTACK_CLOUD}
  managedSubnets:
    - cidr: 10.6.0.0/24
  managedSecurityGroups:
    allowAllInClusterTraffic: true
---
apiVersion: v1
kind: Secret
metadata:
  name: demo-bootstrap
stringData:
  # Put what joins a machine to your cluster here.
  value: "#cloud-config"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: OpenStackMachineTemplate
metadata:
  name: demo-workers
spec:
  template:
    spec:
      flavor:
        filter:
          name: ${OPENSTACK_NODE_MACHINE_FLAVOR}
      image:
        filter:
          name: ${OPENSTACK_IMAGE_NAME}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata:
  name: demo-workers
spec:
  clusterName: demo
  replicas: 2
  selector: {}
  template:
    spec:
      clusterName: demo
      bootstrap:
        dataSecretName: demo-bootstrap
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: OpenStackMachineTemplate
        name: demo-workers
