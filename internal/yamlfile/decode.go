package yamlfile

import (
	"encoding"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"nightjar/internal/input"
)

// maxErrors bounds how many mistakes one reading reports.
const maxErrors = 10

// Decoder is a type that reads itself from a node that is not null.
type Decoder interface {
	DecodeYAML(*Node) error
}

// Decode fills what v points to from the file's only document.
func (f *File) Decode(v any) error {
	if docs := f.Docs(); len(docs) > 1 {
		return docs[1].Errorf("a second document starts here; remove the --- before it")
	}
	return f.Root().Decode(v)
}

// Decode fills what v points to, by its yaml tags. Whatever the node leaves
// out or null keeps its value.
//
// A key may be in any letter case, with - for _. One that is unknown or given
// twice is an error. A single value serves as a list of one. Numbers, booleans
// and durations may be quoted and have their usual spellings; a number may be
// negative only in a field tagged signed:"true". A Decoder or an
// encoding.TextUnmarshaler reads itself. A struct's Validate method is called
// once its fields are read, and may blame a key with an input.FieldError.
//
// The error joins one input.Error for each mistake.
func (n *Node) Decode(v any) error {
	var d decoder
	d.value(n, reflect.ValueOf(v).Elem(), false)
	return errors.Join(d.errs[:min(len(d.errs), maxErrors)]...)
}

// Field returns the place of a key in any spelling that Decode accepts.
func (n *Node) Field(name string) *Node {
	for _, entry := range n.Entries() {
		if fold(entry.key) == fold(name) {
			return entry
		}
	}
	return n.Get(name)
}

var separators = strings.NewReplacer("-", "", "_", "", " ", "")

func fold(key string) string { return separators.Replace(strings.ToLower(key)) }

type decoder struct{ errs []error }

func (d *decoder) fail(n *Node, err error) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, each := range joined.Unwrap() {
			d.fail(n, each)
		}
		return
	}
	if field, ok := errors.AsType[input.FieldError](err); ok {
		for key := range strings.SplitSeq(field.Key, ".") {
			n = n.Field(key)
		}
		err = errors.New(field.Problem)
	}
	if located, ok := errors.AsType[*input.Error](err); ok && located.File != "" {
		d.errs = append(d.errs, err)
	} else if err != nil {
		d.errs = append(d.errs, n.Errorf("%v", err))
	}
}

func (d *decoder) value(n *Node, v reflect.Value, signed bool) {
	if n.Kind() <= Null || len(d.errs) >= maxErrors {
		return
	}
	if !n.IsQuoted() && inTypographicQuotes.MatchString(n.Text()) {
		d.fail(n, errors.New(`YAML takes typographic quotes for part of the text; write " in their place`))
		return
	}
	switch self := v.Addr().Interface().(type) {
	case Decoder:
		d.fail(n, self.DecodeYAML(n))
		return
	case encoding.TextUnmarshaler:
		if n.Kind() == Scalar {
			d.fail(n, self.UnmarshalText([]byte(n.Text())))
			return
		}
		if v.Kind() != reflect.Struct || len(fields(v.Type())) == 0 {
			d.expect(n, Scalar)
			return
		}
	}
	switch v.Kind() {
	case reflect.Pointer:
		if v.IsNil() {
			v.Set(reflect.New(v.Type().Elem()))
		}
		d.value(n, v.Elem(), signed)
	case reflect.Struct:
		d.structure(n, v)
	case reflect.Map:
		d.mapping(n, v, signed)
	case reflect.Slice:
		d.list(n, v, signed)
	default:
		if d.expect(n, Scalar) {
			d.fail(n, setScalar(v, n.Text(), signed))
		}
	}
}

func (d *decoder) expect(n *Node, kind Kind) bool {
	if n.Kind() != kind {
		d.fail(n, n.Expect(kind))
	}
	return n.Kind() == kind
}

// Expect returns an error unless the place is empty or holds that kind.
func (n *Node) Expect(kind Kind) error {
	switch {
	case n.Kind() == kind || n.Kind() <= Null:
		return nil
	case kind == Mapping && strings.ContainsRune(n.Text(), '\u00a0'):
		return n.Errorf("this is %s where a map belongs; %s", n.Kind(), oddSpaceRemedy)
	case kind == Mapping:
		return n.Errorf("this is %s where a map belongs; write key: value, with a space after the colon", n.Kind())
	case kind == Sequence:
		return n.Errorf("this is %s where a list belongs; write [a, b]", n.Kind())
	default:
		return n.Errorf("this is %s where a single value belongs; if it is text, put quotes around it", n.Kind())
	}
}

// Unique returns an error if two keys of a map are the same after normal.
func (n *Node) Unique(normal func(string) string) error {
	if n.Kind() != Mapping {
		return nil
	}
	seen := map[string]*yaml.Node{}
	for i, key := range n.target().Content {
		if i%2 == 1 || isMerge(key) {
			continue
		}
		name := normal(deref(key).Value)
		if first := seen[name]; first != nil {
			return n.Get(deref(key).Value).Errorf("it is given twice, here and on line %d; keep one", first.Line)
		}
		seen[name] = key
	}
	return nil
}

// field is one key of a struct, or of a struct inlined in it.
type field struct {
	reflect.StructField
	key string
}

func fields(t reflect.Type) []field {
	var all []field
	for f := range t.Fields() {
		key, options, _ := strings.Cut(f.Tag.Get("yaml"), ",")
		switch {
		case strings.Contains(options, "inline"):
			for _, inner := range fields(f.Type) {
				inner.Index = slices.Concat(f.Index, inner.Index)
				all = append(all, inner)
			}
		case key != "" && key != "-":
			all = append(all, field{f, key})
		}
	}
	return all
}

func (d *decoder) structure(n *Node, v reflect.Value) {
	if !d.expect(n, Mapping) {
		return
	}
	before := len(d.errs)
	d.fail(n, n.Unique(fold))
	known := fields(v.Type())
	for _, entry := range n.Entries() {
		i := slices.IndexFunc(known, func(f field) bool { return fold(f.key) == fold(entry.key) })
		switch {
		case len(d.errs) >= maxErrors:
			return
		case i >= 0:
			d.value(entry, v.FieldByIndex(known[i].Index), known[i].Tag.Get("signed") == "true")
		case n.parent != nil || !strings.HasPrefix(entry.key, "x-"): // x- keys at the top hold anchors
			d.fail(entry, unknownKey(entry.key, known))
		}
	}
	if self, ok := v.Addr().Interface().(interface{ Validate() error }); ok && len(d.errs) == before {
		d.fail(n, self.Validate())
	}
}

func unknownKey(key string, known []field) error {
	if strings.ContainsRune(key, '\u00a0') {
		return errors.New("unknown key; " + oddSpaceRemedy)
	}
	if key != "" && key[0] >= '0' && key[0] <= '9' {
		return errors.New("unknown key; within braces a comma ends a value, so put quotes around a number that holds one")
	}
	var names []string
	home := ""
	for _, f := range known {
		names = append(names, f.key)
		if f.Type.Kind() == reflect.Struct && home == "" &&
			slices.ContainsFunc(fields(f.Type), func(inner field) bool { return fold(inner.key) == fold(key) }) {
			home = fmt.Sprintf(" Or indent it under %s.", f.key)
		}
	}
	return fmt.Errorf("unknown key; did you mean %s?%s", input.Nearest(key, names), home)
}

func (d *decoder) mapping(n *Node, v reflect.Value, signed bool) {
	if !d.expect(n, Mapping) {
		return
	}
	d.fail(n, n.Unique(strings.TrimSpace))
	v.Set(reflect.MakeMap(v.Type()))
	for _, entry := range n.Entries() {
		key, value := reflect.New(v.Type().Key()), reflect.New(v.Type().Elem()).Elem()
		var err error
		if self, ok := key.Interface().(encoding.TextUnmarshaler); ok {
			err = self.UnmarshalText([]byte(entry.key))
		} else {
			err = setScalar(key.Elem(), entry.key, signed)
		}
		if err == nil && v.MapIndex(key.Elem()).IsValid() {
			err = errors.New("it is given twice, in two spellings; keep one")
		}
		if d.fail(entry, err); err == nil && entry.Kind() != Null {
			d.value(entry, value, signed)
			v.SetMapIndex(key.Elem(), value)
		}
	}
}

func (d *decoder) list(n *Node, v reflect.Value, signed bool) {
	items := n.Items()
	if n.Kind() != Sequence {
		items = []*Node{n}
	}
	zero := reflect.Zero(v.Type().Elem())
	numeric := zero.CanInt() || zero.CanFloat()
	if numeric {
		d.fail(n, n.CheckCommas(zero.CanFloat()))
	}
	v.Set(reflect.MakeSlice(v.Type(), 0, len(items)))
	next := func() reflect.Value {
		v.Set(reflect.Append(v, zero))
		return v.Index(v.Len() - 1)
	}
	for _, item := range items {
		switch numbers := item.Numbers(); {
		case item.Kind() == Null:
		case numeric && numbers != nil:
			for _, text := range numbers {
				d.fail(item, setScalar(next(), text, signed))
			}
		case numeric && (item == n && severalNumbers.MatchString(item.Text()) || spacedNumbers.MatchString(item.Text())):
			d.fail(item, fmt.Errorf("%q may be one number or several; write a list, such as [4, 16]", item.Text()))
		default:
			d.value(item, next(), signed)
		}
	}
}

// Numbers splits a scalar that can only be a list of numbers, as "4; 16" and
// "4, 16" are. It returns nil for anything else.
func (n *Node) Numbers() []string {
	if !numberList.MatchString(n.Text()) {
		return nil
	}
	return listDivider.Split(n.Text(), -1)
}

// CheckCommas returns an error for a list in brackets that YAML divides where
// its writer seems to have meant one number, as in [512, 1,024] or, if
// fractions are allowed, [0,8, 0,9].
func (n *Node) CheckCommas(fractions bool) error {
	if n.Kind() != Sequence || !n.IsFlow() {
		return nil
	}
	written := string(n.file.text[n.file.body(n.target()):n.file.end(n.target())])
	parts := spacedDivider.Split(strings.Trim(written, "[],"+white), -1)
	doubtful := ""
	for _, part := range parts {
		switch {
		case !strings.Contains(part, ","):
		case zeroLed.MatchString(part) && !strings.ContainsAny(part, `"'`):
			return n.Errorf(doubtfulCommas, zeroLed.FindString(part))
		case !commaGrouped.MatchString(part) && (!fractions || !decimalComma.MatchString(part)):
			return nil // so commas divide, with or without a space
		case len(parts) > 1 || strings.HasPrefix(part, "0,") || strings.Contains(part, ",0"):
			doubtful = part
		}
	}
	if doubtful == "" {
		return nil
	}
	return n.Errorf(doubtfulCommas, doubtful)
}

const doubtfulCommas = "%s may be one number or several; write numbers without commas, as in 1024 or 0.5, and a space after each comma between them"
