package githubapi

import (
	"bytes"
	"container/list"
	"io"
	"net/http"
	"sync"
)

// cacheBytes holds some thousand pull requests.
const cacheBytes = 32 << 20

// cache makes every read conditional; a 304 costs no quota. It never answers
// without asking, and drops the replies that were used longest ago.
type cache struct {
	next  http.RoundTripper
	limit int

	mu    sync.Mutex
	byURL map[string]*list.Element
	order list.List // of *reply, the latest first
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
	return &cache{next: next, limit: cacheBytes, byURL: map[string]*list.Element{}}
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
	e := c.byURL[url]
	if e == nil {
		return nil
	}
	c.order.MoveToFront(e)
	return e.Value.(*reply)
}

func (c *cache) put(r *reply) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if old := c.byURL[r.url]; old != nil {
		c.drop(old)
	}
	c.byURL[r.url] = c.order.PushFront(r)
	for c.size += r.size(); c.size > c.limit; {
		c.drop(c.order.Back())
	}
}

func (c *cache) drop(e *list.Element) {
	r := c.order.Remove(e).(*reply)
	delete(c.byURL, r.url)
	c.size -= r.size()
}
