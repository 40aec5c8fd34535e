package kubernetes

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
)

// object is part of a manifest, as JSON reads it. It has no Go type so that every
// field of a rendered pod reaches the cluster, whichever release added it.
type object = map[string]any

// child returns the object under a path of keys, or nil.
func child(o object, keys ...string) object {
	for _, key := range keys {
		o, _ = o[key].(object)
	}
	return o
}

// children returns the objects of a list.
func children(o object, key string) (found []object) {
	if typed, ok := o[key].([]object); ok {
		return typed
	}
	items, _ := o[key].([]any)
	for _, item := range items {
		if o, ok := item.(object); ok {
			found = append(found, o)
		}
	}
	return found
}

func text(o object, key string) string {
	s, _ := o[key].(string)
	return s
}

// named returns the object with a name, or nil.
func named(objects []object, name string) object {
	if i := slices.IndexFunc(objects, func(o object) bool { return text(o, "name") == name }); i >= 0 {
		return objects[i]
	}
	return nil
}

func drop(o object, keys ...string) {
	for _, key := range keys {
		delete(o, key)
	}
}

// clone returns a deep copy. Whatever an object holds came from JSON or is plain, so it encodes.
func clone(o object) (copied object) {
	data, _ := json.Marshal(o)
	_ = json.Unmarshal(data, &copied)
	return copied
}

func same(a, b object) bool { return reflect.DeepEqual(clone(a), clone(b)) }

// digest returns a short name for some values.
func digest(values ...any) string {
	data, _ := json.Marshal(values)
	return fmt.Sprintf("%.5x", sha256.Sum256(data))
}

// walk visits every object inside a value, with the key that it stands under.
func walk(key string, value any, visit func(key string, o object)) {
	switch v := value.(type) {
	case object:
		visit(key, v)
		for key, inner := range v {
			walk(key, inner, visit)
		}
	case []any:
		for _, item := range v {
			walk(key, item, visit)
		}
	}
}
