package fakegithub

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"

	"nightjar/internal/test/testenv"
)

// specVariable names the environment variable that holds the path of
// generated/api.github.com.json from the npm package @octokit/openapi.
const specVariable = "NIGHTJAR_GITHUB_OPENAPI"

// spec checks exchanges against GitHub's description. A nil one checks nothing.
type spec struct {
	doc    *openapi3.T
	passed sync.Map // digests of what has been checked, since polls repeat themselves
}

var readSpec = sync.OnceValues(func() (*spec, error) {
	data, err := os.ReadFile(os.Getenv(specVariable))
	if err == nil {
		data, err = trim(data)
	}
	if err != nil {
		return nil, err
	}
	doc, err := openapi3.NewLoader().LoadFromData(data)
	return &spec{doc: doc}, err
})

func loadSpec(t testing.TB) *spec {
	t.Helper()
	if os.Getenv(specVariable) == "" {
		if os.Getenv("CI") != "" {
			testenv.Need(t, "GitHub's OpenAPI description in "+specVariable)
		}
		return nil
	}
	s, err := readSpec()
	if err != nil {
		t.Fatalf("reading %s: %v", specVariable, err)
	}
	return s
}

func (r route) specPath() string { return strings.ReplaceAll(r.path, "...", "") }

var reference = regexp.MustCompile(`"#/components/(\w+)/([^"/]+)`)

// trim keeps the routes and what they refer to, a small part of the whole.
func trim(data []byte) ([]byte, error) {
	type parts = map[string]json.RawMessage
	var whole struct{ Paths, Components map[string]parts }
	if err := json.Unmarshal(data, &whole); err != nil {
		return nil, err
	}
	paths, components := map[string]parts{}, map[string]parts{}
	keep := func(in map[string]parts, group, name string, value json.RawMessage) {
		if in[group] == nil {
			in[group] = parts{}
		}
		in[group][name] = value
	}
	var follow func(json.RawMessage)
	follow = func(value json.RawMessage) {
		for _, m := range reference.FindAllSubmatch(value, -1) {
			switch kind, name := string(m[1]), string(m[2]); {
			case components[kind][name] != nil:
			case kind == "examples":
				keep(components, kind, name, json.RawMessage(`{"value":{}}`))
			default:
				keep(components, kind, name, whole.Components[kind][name])
				follow(whole.Components[kind][name])
			}
		}
	}
	for _, r := range routes {
		method := strings.ToLower(r.method)
		operation := whole.Paths[r.specPath()][method]
		if operation == nil {
			return nil, fmt.Errorf("the description has no %s %s", r.method, r.specPath())
		}
		keep(paths, r.specPath(), method, operation)
		follow(operation)
	}
	return json.Marshal(object{"openapi": "3.0.3", "info": object{"title": "GitHub", "version": "1"}, "paths": paths, "components": components})
}

// once runs a check unless the same exchange has passed it.
func (s *spec) once(r route, what string, data []byte, check func(*routers.Route) error) error {
	if s == nil || r.path == "" { // the description does not cover GraphQL
		return nil
	}
	digest := sha256.Sum256(slices.Concat([]byte(r.method+r.path+what), data))
	if _, ok := s.passed.Load(digest); ok {
		return nil
	}
	item := s.doc.Paths.Value(r.specPath())
	err := check(&routers.Route{Spec: s.doc, Path: r.specPath(), PathItem: item, Method: r.method, Operation: item.GetOperation(r.method)})
	if err == nil {
		s.passed.Store(digest, true)
	}
	return err
}

func options() *openapi3filter.Options {
	o := &openapi3filter.Options{AuthenticationFunc: openapi3filter.NoopAuthenticationFunc, SkipSettingDefaults: true}
	o.WithCustomSchemaErrorFunc(func(err *openapi3.SchemaError) string {
		return fmt.Sprintf("%v: %.600s", err.JSONPointer(), err.Reason)
	})
	return o
}

func (s *spec) checkRequest(r route, c call) error {
	return s.once(r, c.URL.String(), c.body, func(op *routers.Route) error {
		req := c.Clone(context.Background())
		req.Body = io.NopCloser(bytes.NewReader(asDescribed(r, c.body)))
		// A time may follow a search operator, which only the description's prose allows.
		req.URL.RawQuery = strings.Replace(req.URL.RawQuery, "created=%3E%3D", "created=", 1)
		in := &openapi3filter.RequestValidationInput{Request: req, Route: op, PathParams: map[string]string{}, Options: options()}
		for _, p := range op.Operation.Parameters {
			if p.Value.In == openapi3.ParameterInPath {
				in.PathParams[p.Value.Name] = c.PathValue(p.Value.Name)
			}
		}
		// The validator lets an unknown parameter pass, as GitHub does: without a word.
		for name := range c.URL.Query() {
			if op.Operation.Parameters.GetByInAndName(openapi3.ParameterInQuery, name) == nil {
				return fmt.Errorf("it has no parameter %q", name)
			}
		}
		return openapi3filter.ValidateRequest(context.Background(), in)
	})
}

// asDescribed wraps the bare list of labels that go-github sends, which the
// description allows in its prose but not in its schema.
func asDescribed(r route, body []byte) []byte {
	if strings.HasSuffix(r.path, "/labels") && bytes.HasPrefix(body, []byte("[")) {
		return slices.Concat([]byte(`{"labels":`), body, []byte("}"))
	}
	return body
}

func (s *spec) checkReply(r route, out reply, data []byte) error {
	return s.once(r, fmt.Sprint(out.status), data, func(op *routers.Route) error {
		o := options()
		// The description lists every success, but few of the refusals.
		o.IncludeResponseStatus = out.status < http.StatusBadRequest
		in := &openapi3filter.ResponseValidationInput{
			RequestValidationInput: &openapi3filter.RequestValidationInput{Request: &http.Request{Method: r.method}, Route: op},
			Status:                 out.status, Header: out.header, Options: o,
		}
		return openapi3filter.ValidateResponse(context.Background(), in.SetBodyBytes(data))
	})
}
