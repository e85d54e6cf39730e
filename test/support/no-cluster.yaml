# A kubeconfig that leads nowhere, in case a real kubectl is ever started.
apiVersion: v1
kind: Config
current-context: none
contexts: [{ name: none, context: { cluster: none } }]
clusters: [{ name: none, cluster: { server: "http://127.0.0.1:9" } }]
