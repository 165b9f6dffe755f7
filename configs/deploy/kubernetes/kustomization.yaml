#   kubectl create secret generic antiphon --from-literal=api-key=CHOOSE-ONE
#   kubectl apply -k configs/deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - gateway.yaml
  - scaling.yaml
  - vllm.yaml
images:
  - name: antiphon
    newName: registry.example.com/antiphon  # where you pushed the Dockerfile's image
    newTag: 0.1.0
