package gguf

import (
	"bytes"
	"errors"
	"io"
	"testing"
)

// That llama.cpp serves the model is tested with the load generator.

func TestWriteIsRepeatableAndAligned(t *testing.T) {
	var a, b bytes.Buffer
	if err := errors.Join(Write(&a), Write(&b)); err != nil {
		t.Fatal(err)
	}
	if !bytes.HasPrefix(a.Bytes(), []byte("GGUF\x03\x00\x00\x00")) || a.Len()%alignment != 0 || a.Len()/1e6 != 14 {
		t.Errorf("the file has %d bytes and starts with %q", a.Len(), a.Bytes()[:8])
	}
	if !bytes.Equal(a.Bytes(), b.Bytes()) {
		t.Error("two models differ")
	}
}

func TestWriteReportsAFailure(t *testing.T) {
	r, w := io.Pipe()
	r.Close()
	if err := Write(w); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("got %v", err)
	}
}
