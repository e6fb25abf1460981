package signing

import (
	"errors"
	"slices"
	"strings"
	"testing"
)

func FuzzBundle(f *testing.F) {
	pem, _ := GenerateKey()
	signer, err := NewSigner(pem)
	if err != nil {
		f.Fatal(err)
	}
	bundle, pin, err := signer.Sign(note{Text: "signed"})
	if err != nil {
		f.Fatal(err)
	}
	// Each process of the fuzzer has its own key, so an input is an edit of that one's bundle.
	f.Add(uint16(0), uint16(0), "")
	f.Add(uint16(1), uint16(0), `"dsseEnvelope":null,`)
	f.Add(uint16(len(bundle)/2), uint16(1), "A")
	f.Add(uint16(0), uint16(len(bundle)), strings.Repeat("[", 20_000))
	f.Fuzz(func(t *testing.T, at, remove uint16, insert string) {
		from := min(int(at), len(bundle))
		edited := slices.Concat(bundle[:from], []byte(insert), bundle[min(from+int(remove), len(bundle)):])
		switch v, err := Verify[note](edited, signer.Public()); {
		case err == nil && (v.Pin() != pin || v.Predicate().Text != "signed"):
			t.Errorf("what was never signed verifies: %s", edited)
		case err != nil && (remove == 0 && insert == "" ||
			!errors.Is(err, ErrMalformed) && !errors.Is(err, ErrUnknownSigner) && !errors.Is(err, ErrBadSignature)):
			t.Errorf("%s: %v", edited, err)
		}
	})
}
