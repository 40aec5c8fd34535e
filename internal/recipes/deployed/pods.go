package deployed

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/shell"

	"nightjar/internal/recipes/deploy"
	"nightjar/internal/recipes/render"
	"nightjar/internal/yamlfile"
	"nightjar/policies/engines"
)

// The kinds of object that need a word of their own.
const (
	leaderWorkerSet = "LeaderWorkerSet"
	dynamoGraph     = "DynamoGraphDeployment"
	kserveService   = "InferenceService"
	kserveLLM       = "LLMInferenceService"
)

func (c *Container) kind() string { return c.object.Get("kind").Text() }

// addPods adds the containers of a Kubernetes object, wherever its kind keeps them.
func (d *Deployment) addPods(object *yamlfile.Node) {
	kind := object.Get("kind").Text()
	if kind == "CustomResourceDefinition" {
		return
	}
	first := len(d.Containers)
	for n := range render.Nodes(object) {
		list := ""
		if n.Key() == "" {
			list = n.Parent().Key()
		}
		predictor := kind == kserveService && n.Path() == "spec.predictor.model"
		if n.Kind() != yamlfile.Mapping || list != "containers" && list != "initContainers" && n.Key() != "mainContainer" &&
			!predictor {
			continue
		}
		c := &Container{
			Workload: kind + "/" + object.Get("metadata", "name").Text(), Name: n.Get("name").Text(),
			Image:    n.Get("image").Text(),
			IsServer: list != "initContainers", Server: deploy.Server{Dialect: deploy.Kubernetes},
			deployment: d, object: object, node: n, workingDir: n.Get("workingDir").Text(),
			entry: itemTexts(n.Get("command")), args: itemTexts(n.Get("args")),
		}
		if list != "" {
			c.pod = n.Parent().Parent()
		}
		c.complete()
		c.addVariables(n)
		c.addVolumes()
		c.takeAdditionalFlags()
		d.Containers = append(d.Containers, c)
	}
	isWorker := func(c *Container) int { return strings.Count(c.node.Path(), ".worker") }
	slices.SortStableFunc(d.Containers[first:], func(a, b *Container) int { return isWorker(a) - isWorker(b) })
}

// complete adds what an object's controller takes from elsewhere in it.
func (c *Container) complete() {
	spec := c.object.Get("spec")
	resources := c.node.Get("resources")
	switch kind := c.kind(); {
	case c.node.Key() == "mainContainer":
		service := c.node.Parent().Parent()
		c.Name = cmp.Or(service.Key(), service.Get("name").Text())
		c.addEnv(spec.Get("envs"))
		c.addEnv(service.Get("envs"))
		if !resources.Exists() {
			resources = service.Get("resources")
		}
	case kind == dynamoGraph && c.pod != nil:
		c.Name = cmp.Or(c.pod.Parent().Parent().Get("name").Text(), c.Name)
	case kind == kserveService && c.pod == nil:
		c.model = strings.TrimPrefix(c.node.Get("storageUri").Text(), "hf://")
		c.takeRuntime()
	case kind == kserveLLM:
		c.model = strings.TrimPrefix(spec.Get("model", "uri").Text(), "hf://")
		if c.Name == "main" && !strings.Contains(c.node.Path(), "router") {
			c.Server.Engine = engines.VLLM
		}
		if strings.HasPrefix(c.node.Path(), "spec.prefill") {
			c.Name = "prefill"
		}
	case strings.HasSuffix(kind, "ServingRuntime"):
		c.IsServer = !slices.ContainsFunc(c.deployment.file.Docs(), func(doc *yamlfile.Node) bool {
			return doc.Get("spec", "predictor", "model", "runtime").Text() == c.object.Get("metadata", "name").Text()
		})
	}
	c.resources = resources
	for _, entry := range append(resources.Get("requests").Entries(), resources.Get("limits").Entries()...) {
		if count, err := strconv.Atoi(entry.Text()); err == nil && gpuResource.MatchString(entry.Key()) {
			c.GPUs = count
		}
	}
}

// additionalFlags is the variable that KServe's preset passes to vLLM as flags.
const additionalFlags = "VLLM_ADDITIONAL_ARGS"

func (c *Container) takeAdditionalFlags() {
	i := slices.IndexFunc(c.env, func(v variable) bool { return v.Name == additionalFlags && v.Value != nil })
	if i < 0 || c.kind() != kserveLLM || len(c.entry) > 0 {
		return
	}
	words, _ := shell.Fields(*c.env[i].Value,
		func(name string) string { return "$" + name }) // none, if they are no words
	c.args = append(c.args, words...)
	c.env = slices.Delete(c.env, i, i+1)
}

var gpuResource = regexp.MustCompile(`(^|/)gpu$`)

// takeRuntime lays a KServe predictor over its runtime, if that is rendered too.
func (c *Container) takeRuntime() {
	name := c.node.Get("runtime").Text()
	if hint := strings.ToLower(name + c.node.Get("modelFormat", "name").Text()); strings.Contains(hint, "vllm") ||
		strings.Contains(hint, "huggingface") {
		c.Server.Engine = engines.VLLM
	}
	runtime := cmp.Or(c.deployment.object("ServingRuntime", name), c.deployment.object("ClusterServingRuntime", name))
	if runtime == nil {
		return
	}
	n := runtime.Get("spec", "containers").Index(0)
	c.Image = cmp.Or(c.Image, n.Get("image").Text())
	if c.entry == nil {
		c.entry = itemTexts(n.Get("command"))
	}
	c.args = append(itemTexts(n.Get("args")), c.args...)
	c.addVariables(n)
}

func (c *Container) addVariables(n *yamlfile.Node) {
	for _, from := range n.Get("envFrom").Items() {
		name := from.Get("configMapRef", "name").Text()
		if object := c.deployment.object("ConfigMap", name); object != nil {
			for _, entry := range object.Get("data").Entries() {
				c.take(from.Get("prefix").Text()+entry.Key(), entry)
			}
		} else if name != "" {
			c.Outside = append(c.Outside, "the ConfigMap "+name)
		}
	}
	c.addEnv(n.Get("env"))
}

func (c *Container) addEnv(list *yamlfile.Node) {
	for _, item := range list.Items() {
		v := variable{Name: item.Get("name").Text()}
		ref := item.Get("valueFrom", "configMapKeyRef")
		switch object := c.deployment.object("ConfigMap", ref.Get("name").Text()); {
		case !item.Get("valueFrom").Exists():
			v.Value = new(item.Get("value").Text())
		case ref.Exists() && object != nil && object.Get("data", ref.Get("key").Text()).Exists():
			c.take(v.Name, object.Get("data", ref.Get("key").Text()))
			continue
		case ref.Exists():
			c.Outside = append(c.Outside, "the ConfigMap "+ref.Get("name").Text())
		}
		c.env = append(c.env, v)
	}
}

// take gives a variable the value in a ConfigMap.
func (c *Container) take(name string, value *yamlfile.Node) {
	c.env = append(c.env, variable{name, new(deploy.Kubernetes.Escape(value.Text()))})
	c.taken = append(c.taken, value)
}

func (c *Container) addVolumes() {
	if c.pod == nil {
		return
	}
	for _, mount := range c.node.Get("volumeMounts").Items() {
		target, subPath := path.Clean(mount.Get("mountPath").Text()), mount.Get("subPath").Text()
		for _, volume := range c.pod.Get("volumes").Items() {
			object := c.deployment.object("ConfigMap", volume.Get("configMap", "name").Text())
			switch host := volume.Get("hostPath", "path").Text(); {
			case volume.Get("name").Text() != mount.Get("name").Text() || volume.Get("emptyDir").Exists():
			case host != "":
				c.Mounts = append(c.Mounts, Mount{Target: target, Host: path.Join(host, subPath),
					ReadOnly: mount.Get("readOnly").Text() == "true"})
			case volume.Get("configMap").Exists() && object != nil:
				c.addFiles(object.Get("data"), volume.Get("configMap", "items"), target, subPath)
			default:
				c.Outside = append(c.Outside, "the volume at "+target)
			}
		}
	}
}

// addFiles mounts the data of a ConfigMap.
func (c *Container) addFiles(data, items *yamlfile.Node, target, subPath string) {
	for _, entry := range data.Entries() {
		name := entry.Key()
		if listed := items.Items(); len(listed) > 0 {
			i := slices.IndexFunc(listed, func(item *yamlfile.Node) bool { return item.Get("key").Text() == name })
			if i < 0 {
				continue
			}
			name = listed[i].Get("path").Text()
		}
		if subPath == "" || subPath == name {
			at := path.Join(target, strings.TrimPrefix(name, subPath))
			c.Mounts = append(c.Mounts, Mount{Target: at, Content: entry.Text(), ReadOnly: true, value: entry})
		}
	}
}

// Pod returns the spec of the container's pod as JSON, and its labels and
// annotations. The spec is nil for a container that is in none.
func (c *Container) Pod() (spec json.RawMessage, labels, annotations map[string]string) {
	if c.pod == nil {
		return nil, nil, nil
	}
	metadata := c.pod.Parent().Get("metadata")
	return c.withOwnClaims(), texts(metadata.Get("labels")), texts(metadata.Get("annotations"))
}

// withOwnClaims returns the pod's spec with the claims that a StatefulSet makes for a new replica.
func (c *Container) withOwnClaims() json.RawMessage {
	text := json.RawMessage(c.pod.JSON())
	templates := c.claimTemplates()
	var spec map[string]json.RawMessage
	if len(templates) == 0 || json.Unmarshal(text, &spec) != nil {
		return text
	}
	var volumes []string
	for _, t := range templates {
		volumes = append(volumes, fmt.Sprintf(`{"name": %s, "ephemeral": {"volumeClaimTemplate": {"spec": %s}}}`,
			t.Get("metadata", "name").JSON(), t.Get("spec").JSON()))
	}
	for _, v := range c.pod.Get("volumes").Items() {
		if !slices.ContainsFunc(templates, func(t *yamlfile.Node) bool {
			return t.Get("metadata", "name").Text() == v.Get("name").Text()
		}) {
			volumes = append(volumes, v.JSON())
		}
	}
	spec["volumes"] = json.RawMessage("[" + strings.Join(volumes, ",") + "]")
	if whole, err := json.Marshal(spec); err == nil { // the cluster refuses a pod that lacks them
		return whole
	}
	return text
}

func (c *Container) claimTemplates() []*yamlfile.Node {
	return slices.Concat(c.object.Get("spec", "volumeClaimTemplates").Items(),
		c.object.Get("spec", "leaderWorkerTemplate", "volumeClaimTemplates").Items())
}

// Near returns the labels that select the deployed pods, if they have a claim that may attach to one node only.
func (c *Container) Near() map[string]string {
	if c.pod == nil || !slices.ContainsFunc(c.pod.Get("volumes").Items(), func(v *yamlfile.Node) bool {
		name := v.Get("persistentVolumeClaim", "claimName").Text()
		claim := c.deployment.object("PersistentVolumeClaim", name)
		return name != "" && (claim == nil || !attachesToMany(claim))
	}) {
		return nil
	}
	return texts(c.object.Get("spec", "selector", "matchLabels"))
}

func attachesToMany(claim *yamlfile.Node) bool {
	return strings.Contains(claim.Get("spec", "accessModes").JSON(), "Many")
}

// Namespace returns the one that the container's object is deployed to, or "".
func (c *Container) Namespace() string {
	return cmp.Or(c.object.Get("metadata", "namespace").Text(), c.deployment.Namespace)
}

var (
	gpuLabel = regexp.MustCompile(`gpu\.product(-name)?$|gke-accelerator$|instance-gpu-name$|gpu\.nvidia\.com/model$`)
	gpuName  = regexp.MustCompile(`(?i)(?:^|[-_ ])((?:rtx[-_ ]?)?[a-z]{0,2}\d+[a-z]?)(?:$|[-_ ])`)
)

// Hardware returns the one kind of GPU that the container's pod asks for, such as l4, or "".
func (c *Container) Hardware() string {
	if c.pod == nil {
		return ""
	}
	var products []string
	for _, entry := range c.pod.Get("nodeSelector").Entries() {
		if gpuLabel.MatchString(entry.Key()) {
			products = append(products, entry.Text())
		}
	}
	for n := range render.Nodes(c.pod.Get("affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution")) {
		if gpuLabel.MatchString(n.Get("key").Text()) && n.Get("operator").Text() == "In" {
			products = append(products, itemTexts(n.Get("values"))...)
		}
	}
	for i, product := range products {
		products[i] = ""
		if m := gpuName.FindStringSubmatch(product); m != nil {
			products[i] = plain(m[1])
		}
	}
	if products = slices.Compact(products); len(products) != 1 {
		return ""
	}
	return products[0]
}
