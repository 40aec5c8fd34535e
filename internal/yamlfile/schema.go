package yamlfile

import (
	"encoding"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"

	"nightjar/internal/input"
)

// ChoiceError is how an UnmarshalText method refuses a word that is not among
// its options. SchemaOf learns the options from it.
type ChoiceError struct {
	Text    string
	Options []string
}

func (e ChoiceError) Error() string {
	return fmt.Sprintf("%q is not one of %s; did you mean %s?", e.Text, strings.Join(e.Options, ", "), input.Nearest(e.Text, e.Options))
}

// Schema is a JSON Schema, in the draft that editors support best.
type Schema struct {
	Draft       string             `json:"$schema,omitempty"`
	Title       string             `json:"title,omitempty"`
	Description string             `json:"description,omitempty"`
	Type        []string           `json:"type,omitempty"`
	Enum        []string           `json:"enum,omitempty"`
	Pattern     string             `json:"pattern,omitempty"`
	Minimum     *int               `json:"minimum,omitempty"`
	Default     any                `json:"default,omitempty"`
	Properties  map[string]*Schema `json:"properties,omitempty"`
	Patterns    map[string]*Schema `json:"patternProperties,omitempty"`
	Others      any                `json:"additionalProperties,omitempty"` // false, or a *Schema
	Items       *Schema            `json:"items,omitempty"`
	AnyOf       []*Schema          `json:"anyOf,omitempty"`

	Order []string `json:"-"` // the keys of Properties, as the struct has them
}

// Describer is a Decoder that says what it accepts.
type Describer interface {
	YAMLSchema() *Schema
}

// SchemaOf describes the files that Decode reads into a struct like defaults,
// with keys and words in their usual spelling. A field's doc tag describes it.
func SchemaOf(title string, defaults any) *Schema {
	s := describe(reflect.ValueOf(defaults), false)
	s.Draft, s.Title = "http://json-schema.org/draft-07/schema#", title
	s.Patterns = map[string]*Schema{"^x-": {}}
	return s
}

func describe(v reflect.Value, signed bool) *Schema {
	s := shape(v, signed)
	switch {
	case s.Default != nil: // a Describer's own spelling
	case v.IsZero() && v.Kind() != reflect.Bool:
	case v.Type() == durationType:
		s.Default = spellDuration(time.Duration(v.Int()))
	case v.Kind() == reflect.Slice:
		s.Default = v.Interface()
	case v.CanInt(), v.CanFloat(), v.Kind() == reflect.Bool, v.Kind() == reflect.String:
		s.Default = v.Interface()
	}
	return s
}

func shape(v reflect.Value, signed bool) *Schema {
	value := reflect.New(v.Type())
	value.Elem().Set(v)
	switch self := value.Interface().(type) {
	case Describer:
		return self.YAMLSchema()
	case Decoder:
		return &Schema{}
	case encoding.TextUnmarshaler:
		if choice, ok := errors.AsType[ChoiceError](self.UnmarshalText([]byte{0})); ok {
			return &Schema{Enum: choice.Options}
		}
		text := &Schema{Type: []string{"string", "number"}}
		if v.Kind() == reflect.Struct && len(fields(v.Type())) > 0 {
			return &Schema{AnyOf: []*Schema{text, object(v)}}
		}
		return text
	}
	element := func() *Schema { return shape(reflect.Zero(v.Type().Elem()), signed) }
	switch {
	case v.Kind() == reflect.Pointer:
		return element()
	case v.Kind() == reflect.Struct:
		return object(v)
	case v.Kind() == reflect.Map:
		return &Schema{Type: []string{"object", "null"}, Others: element()}
	case v.Kind() == reflect.Slice:
		return &Schema{AnyOf: []*Schema{{Type: []string{"array", "null"}, Items: element()}, element()}}
	case v.Kind() == reflect.Bool:
		return &Schema{Type: []string{"boolean"}}
	case v.Kind() == reflect.String:
		return &Schema{Type: []string{"string", "number", "boolean"}}
	case v.Type() == durationType:
		return &Schema{Type: []string{"string", "integer"}, Pattern: `^(0|([0-9.,]+ *[A-Za-zµ]+ *)+)$`}
	}
	number := &Schema{Type: []string{"integer", "string"}, Pattern: `^-?[0-9][0-9_., ]*[kK]?$`}
	if v.CanFloat() {
		number.Type[0] = "number"
	}
	if !signed {
		number.Minimum = new(0)
	}
	return number
}

func object(v reflect.Value) *Schema {
	s := &Schema{Type: []string{"object", "null"}, Properties: map[string]*Schema{}, Others: false}
	for _, f := range fields(v.Type()) {
		s.Properties[f.key] = describe(v.FieldByIndex(f.Index), f.Tag.Get("signed") == "true")
		s.Order = append(s.Order, f.key)
		s.Properties[f.key].Description = f.Tag.Get("doc")
	}
	return s
}
