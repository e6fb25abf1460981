package wheels

import (
	"fmt"
	"io"
	"net/url"

	cdx "github.com/CycloneDX/cyclonedx-go"

	"playpen/internal/protocol/job"
	"playpen/storage"
)

// A Set is a signed set of wheels, as lists show it.
type Set struct {
	Name     string         `json:"name"`
	Pin      storage.Digest `json:"pin"`
	Platform job.Platform   `json:"platform"`
	Size     int64          `json:"size"`
	Packages []File         `json:"packages"`
}

// WriteSBOM writes one CycloneDX document, with a component for each different wheel.
func WriteSBOM(w io.Writer, sets []Set) error {
	components, at := []cdx.Component{}, map[string]int{}
	for _, set := range sets {
		inSet := cdx.Property{Name: "playpen:set", Value: set.Name + "@sha256:" + set.Pin.String()}
		for _, f := range set.Packages {
			ref := f.File + "@sha256:" + f.Digest.String()
			if _, listed := at[ref]; !listed {
				at[ref] = len(components)
				components = append(components, cdx.Component{
					BOMRef: ref, Type: cdx.ComponentTypeLibrary, Name: f.Name, Version: f.Version,
					PackageURL: fmt.Sprintf("pkg:pypi/%s@%s", f.Name, url.QueryEscape(f.Version)),
					Hashes:     &[]cdx.Hash{{Algorithm: cdx.HashAlgoSHA256, Value: f.Digest.String()}},
					Properties: &[]cdx.Property{{Name: "playpen:file", Value: f.File}},
				})
			}
			properties := components[at[ref]].Properties
			*properties = append(*properties, inSet)
		}
	}
	bom := cdx.NewBOM()
	bom.Components = &components
	return cdx.NewBOMEncoder(w, cdx.BOMFileFormatJSON).SetPretty(true).EncodeVersion(bom, cdx.SpecVersion1_5)
}
