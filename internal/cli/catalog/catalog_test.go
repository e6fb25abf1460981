package catalog

import (
	"context"
	"errors"
	"testing"

	"playpen/provisioning"
	"playpen/storage"
	"playpen/storage/share"
)

// damaged is a Catalog whose first image cannot be verified.
type damaged struct{}

func (damaged) Images(context.Context) ([]string, error) { return []string{"bad", "good"}, nil }

func (damaged) Image(name share.Name) (_ Image, _ storage.Source, err error) {
	if name.Base == "bad" {
		err = errors.New("cannot trust it")
	}
	return Image{}, nil, err
}

func TestABadImageHidesNoOther(t *testing.T) {
	got, err := List(t.Context(), damaged{})
	if err != nil || len(got) != 2 || got[0].Row()[5] != "cannot trust it" || got[1].Error != "" {
		t.Error(got, err)
	}
}

func TestDriftInFreeSpaceDoesNotHideOtherDriftOnTheMap(t *testing.T) {
	r := result{Report: provisioning.Report{Size: 6400, Ranges: []provisioning.Range{
		{Offset: 100, Length: 50}, {Offset: 150, Length: 150, Free: true}, {Offset: 6399, Length: 1},
	}}}
	if got := string(r.driftMap()); got[:4] != ".#+." || got[62:] != ".#" {
		t.Error(got)
	}
}
