# A kubeadm cluster on OpenStack, in a network of its own, behind an Octavia balancer.
# You bring:
#   - an image with cloud-init, containerd, kubeadm and the kubelet of this Kubernetes version;
#   - a network plugin, in a ClusterResourceSet or by hand: no Node is Ready without one.
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: "${CLUSTER_NAME}"
spec:
  clusterNetwork:
    pods:
      cidrBlocks: ["${POD_CIDR:=192.168.0.0/16}"]
  infrastructureRef:
    apiGroup: infrastructure.cluster.x-k8s.io
    kind: OpenStackCluster
    name: "${CLUSTER_NAME}"
  controlPlaneRef:
    apiGroup: controlplane.cluster.x-k8s.io
    kind: KubeadmControlPlane
    name: "${CLUSTER_NAME}-control-plane"
---
apiVersion: v1
kind: Secret
metadata:
  name: "${CLUSTER_NAME}-cloud-config"
data:
  clouds.yaml: "${OPENSTACK_CLOUD_YAML_B64}"
  cacert: "${OPENSTACK_CLOUD_CACERT_B64:-Cg==}"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: OpenStackCluster
metadata:
  name: "${CLUSTER_NAME}"
spec:
  identityRef:
    name: "${CLUSTER_NAME}-cloud-config"
    cloudName: "${OPENSTACK_CLOUD:=openstack}"
  externalNetwork:
    id: "${OPENSTACK_EXTERNAL_NETWORK_ID}"
  managedSubnets:
    - cidr: "${NODE_CIDR:=10.6.0.0/24}"
      dnsNameservers: ["${OPENSTACK_DNS_NAMESERVERS}"]
  managedSecurityGroups:
    allowAllInClusterTraffic: true
  apiServer:
    managedLoadBalancer:
      enabled: true
---
apiVersion: controlplane.cluster.x-k8s.io/v1beta2
kind: KubeadmControlPlane
metadata:
  name: "${CLUSTER_NAME}-control-plane"
spec:
  replicas: ${CONTROL_PLANE_MACHINE_COUNT}
  version: "${KUBERNETES_VERSION}"
  machineTemplate:
    spec:
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: OpenStackMachineTemplate
        name: "${CLUSTER_NAME}-control-plane"
  kubeadmConfigSpec:
    initConfiguration:
      nodeRegistration:
        name: "{{ v1.local_hostname }}"
        kubeletExtraArgs:
          - name: provider-id
            value: "openstack:///{{ v1.instance_id }}"
    joinConfiguration:
      nodeRegistration:
        name: "{{ v1.local_hostname }}"
        kubeletExtraArgs:
          - name: provider-id
            value: "openstack:///{{ v1.instance_id }}"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: OpenStackMachineTemplate
metadata:
  name: "${CLUSTER_NAME}-control-plane"
spec:
  template:
    spec:
      flavor:
        filter:
          name: "${OPENSTACK_CONTROL_PLANE_MACHINE_FLAVOR}"
      image:
        filter:
          name: "${OPENSTACK_IMAGE_NAME}"
      sshKeyName: "${OPENSTACK_SSH_KEY_NAME}"
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata:
  name: "${CLUSTER_NAME}-workers"
spec:
  clusterName: "${CLUSTER_NAME}"
  replicas: ${WORKER_MACHINE_COUNT}
  selector: {}
  template:
    spec:
      clusterName: "${CLUSTER_NAME}"
      version: "${KUBERNETES_VERSION}"
      bootstrap:
        configRef:
          apiGroup: bootstrap.cluster.x-k8s.io
          kind: KubeadmConfigTemplate
          name: "${CLUSTER_NAME}-workers"
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: OpenStackMachineTemplate
        name: "${CLUSTER_NAME}-workers"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: OpenStackMachineTemplate
metadata:
  name: "${CLUSTER_NAME}-workers"
spec:
  template:
    spec:
      flavor:
        filter:
          name: "${OPENSTACK_NODE_MACHINE_FLAVOR}"
      image:
        filter:
          name: "${OPENSTACK_IMAGE_NAME}"
      sshKeyName: "${OPENSTACK_SSH_KEY_NAME}"
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: KubeadmConfigTemplate
metadata:
  name: "${CLUSTER_NAME}-workers"
spec:
  template:
    spec:
      joinConfiguration:
        nodeRegistration:
          name: "{{ v1.local_hostname }}"
          kubeletExtraArgs:
            - name: provider-id
              value: "openstack:///{{ v1.instance_id }}"
