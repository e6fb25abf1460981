package qemu

import (
	"context"
	"testing"
	"time"

	"playpen/provisioning/qemu/guest"
)

func TestEachWheelSetHasTheImageBootedOnce(t *testing.T) {
	dir := t.TempDir()
	wanting := func(set string, timeout time.Duration) options {
		return options{Wheels: []guest.WheelSet{{Bundle: []byte(set)}}, Timeout: timeout}
	}
	remake := func(o options, prepared bool) {
		earlier, _ := readOffers(dir)
		if err := o.withOffers(earlier, prepared).write(dir); err != nil {
			t.Fatal(err)
		}
	}
	a, b, slow := wanting("a", time.Minute), wanting("b", time.Minute), wanting("slow", time.Minute)
	if a.lacksWheels(dir) {
		t.Error("an image that takes no sets would be booted again")
	}
	remake(a, true)
	if a.lacksWheels(dir) || !b.lacksWheels(dir) {
		t.Error("it is not the new set alone that is lacking")
	}
	remake(b, true)
	remake(slow, false)
	if a.lacksWheels(dir) || slow.lacksWheels(dir) || wanting("a", time.Hour).lacksWheels(dir) {
		t.Error("a set would have the image booted a second time")
	}
	if !wanting("slow", time.Hour).lacksWheels(dir) {
		t.Error("a longer timeout would change nothing")
	}
}

func TestAGuestIsKeptIfThereIsNoTimeToPrepareAnything(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	o := options{Wheels: []guest.WheelSet{{}}, Logf: t.Logf}
	if prepared, err := o.prepareWheels(ctx, nil, 40*time.Second); prepared || err != nil {
		t.Errorf("prepared: %t, error: %v", prepared, err)
	}
}
