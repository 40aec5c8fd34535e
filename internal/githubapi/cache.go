package githubapi

import (
	"bytes"
	"io"
	"math"
	"net/http"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// cacheBytes holds some thousand pull requests.
const cacheBytes = 32 << 20

// cache makes every read conditional; a 304 costs no quota. It never answers
// without asking, and drops the replies that were used longest ago.
type cache struct {
	next  http.RoundTripper
	limit int

	mu    sync.Mutex
	byURL *simplelru.LRU[string, *reply]
	size  int
}

type reply struct {
	url    string
	header http.Header
	body   []byte
}

func (r *reply) size() int {
	const headerBytes = 2 << 10
	return len(r.body) + headerBytes
}

func newCache(next http.RoundTripper) *cache {
	c := &cache{next: next, limit: cacheBytes}
	// The bound is on bytes, not on entries. NewLRU refuses only a size below one.
	c.byURL, _ = simplelru.NewLRU(math.MaxInt, func(_ string, r *reply) { c.size -= r.size() })
	return c
}

func (c *cache) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Method != http.MethodGet {
		return c.next.RoundTrip(req)
	}
	url := req.URL.String()
	known := c.get(url)
	if known != nil {
		req = req.Clone(req.Context())
		req.Header.Set("If-None-Match", known.header.Get("ETag"))
	}
	resp, err := c.next.RoundTrip(req)
	switch {
	case err != nil:
		return nil, err
	case resp.StatusCode == http.StatusNotModified && known != nil:
		resp.StatusCode, resp.Status = http.StatusOK, "200 OK"
		resp.Header, resp.Body = known.header.Clone(), io.NopCloser(bytes.NewReader(known.body))
	case resp.StatusCode == http.StatusOK && resp.Header.Get("ETag") != "":
		c.put(&reply{url, resp.Header.Clone(), peek(resp)})
	}
	return resp, nil
}

func (c *cache) get(url string) *reply {
	c.mu.Lock()
	defer c.mu.Unlock()
	r, _ := c.byURL.Get(url)
	return r
}

func (c *cache) put(r *reply) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.byURL.Remove(r.url)
	c.byURL.Add(r.url, r)
	c.size += r.size()
	for c.size > c.limit {
		c.byURL.RemoveOldest()
	}
}
