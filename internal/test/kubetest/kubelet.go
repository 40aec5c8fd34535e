package kubetest

import (
	"context"
	"encoding/json"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
)

// Node is a made-up node. Its GPUs are only counted, by the scheduler.
type Node struct {
	Name string
	GPUs int
	// Pool, if set, is the value of a label and of a taint whose key is "pool".
	Pool string
}

// Images maps the images that can be pulled to a folder of their programs, which
// comes first on their containers' PATH.
type Images map[string]string

// AddNodes registers nodes, and stands in for their kubelet until the test ends.
func (c *Cluster) AddNodes(images Images, nodes ...Node) {
	logs := http.NewServeMux()
	logs.HandleFunc("GET /containerLogs/{namespace}/{pod}/{container}", func(w http.ResponseWriter, r *http.Request) {
		data, _ := os.ReadFile(filepath.Join(c.podDir(r.PathValue("pod")), r.PathValue("container")+".log"))
		_, _ = w.Write(data)
	})
	server := httptest.NewTLSServer(logs)
	c.t.Cleanup(server.Close)
	for _, n := range nodes {
		capacity := object{"cpu": "64", "memory": "512Gi", "pods": "110", "nvidia.com/gpu": n.GPUs}
		node := object{"metadata": object{"name": n.Name}, "status": object{
			"capacity": capacity, "allocatable": capacity,
			"conditions":      []object{{"type": "Ready", "status": "True"}},
			"addresses":       []object{{"type": "InternalIP", "address": "127.0.0.1"}},
			"daemonEndpoints": object{"kubeletEndpoint": object{"Port": server.Listener.Addr().(*net.TCPAddr).Port}},
		}}
		if n.Pool != "" {
			node["metadata"] = object{"name": n.Name, "labels": object{"pool": n.Pool}}
			node["spec"] = object{"taints": []object{{"key": "pool", "value": n.Pool, "effect": "NoSchedule"}}}
		}
		c.must(c.call(http.MethodPost, "/api/v1/nodes", node, nil))
	}
	ctx, stop := context.WithCancel(context.Background())
	const bound = "/api/v1/pods?watch=true&resourceVersion=0&timeoutSeconds=3600&fieldSelector=spec.nodeName!="
	events, err := c.request(ctx, http.MethodGet, bound, nil)
	var running sync.WaitGroup
	c.t.Cleanup(func() {
		stop()
		running.Wait()
	})
	c.must(err)
	running.Go(func() {
		defer events.Close()
		ends := map[string]context.CancelFunc{} // by UID
		for decoder := json.NewDecoder(events); ; {
			var event struct{ Object json.RawMessage }
			var p pod
			if decoder.Decode(&event) != nil || json.Unmarshal(event.Object, &p) != nil || p.Metadata.UID == "" {
				if ctx.Err() == nil {
					c.t.Errorf("the stand-in kubelet lost its watch: %s", event.Object)
				}
				return
			}
			if ends[p.Metadata.UID] == nil {
				life, end := context.WithCancel(ctx)
				ends[p.Metadata.UID] = end
				running.Go(func() { (&podRun{Cluster: c, pod: p, images: images}).live(life) })
			}
			if p.Metadata.DeletionTimestamp != "" {
				ends[p.Metadata.UID]()
			}
		}
	})
}

func (c *Cluster) podDir(name string) string { return filepath.Join(c.dir, "pods", name) }

func (c *Cluster) claimDir(name string) string { return filepath.Join(c.dir, "claims", name) }

// AddClaim makes a bound claim, and returns the folder of its files. No mount of it is read-only.
func (c *Cluster) AddClaim(name string) string {
	size, modes := object{"storage": "1Gi"}, []string{"ReadWriteOnce"}
	c.must(c.call(http.MethodPost, "/api/v1/persistentvolumes", object{
		"metadata": object{"name": name},
		"spec":     object{"capacity": size, "accessModes": modes, "hostPath": object{"path": c.claimDir(name)}},
	}, nil))
	c.must(c.call(http.MethodPost, "/api/v1/namespaces/"+Namespace+"/persistentvolumeclaims", object{
		"metadata": object{"name": name, "annotations": object{"pv.kubernetes.io/bind-completed": "yes"}},
		"spec":     object{"volumeName": name, "accessModes": modes, "resources": object{"requests": size}},
	}, nil))
	c.must(os.MkdirAll(c.claimDir(name), 0o700))
	return c.claimDir(name)
}
