package qemu

import (
	"context"
	"testing"
	"time"

	"playpen/provisioning/qemu/guest"
)

func TestEachWheelSetHasTheImageBootedOnce(t *testing.T) {
	dir := t.TempDir()
	wanting := func(timeout time.Duration, sets ...string) options {
		o := options{Timeout: timeout}
		for _, set := range sets {
			o.Wheels = append(o.Wheels, guest.WheelSet{Bundle: []byte(set)})
		}
		return o
	}
	remake := func(o options, prepared bool) {
		earlier, _ := readOffers(dir)
		if err := o.withOffers(earlier, prepared).write(dir); err != nil {
			t.Fatal(err)
		}
	}
	a, b := wanting(time.Minute, "a"), wanting(time.Minute, "b")
	if a.lacksWheels(dir) {
		t.Error("an image that takes no sets would be booted again")
	}
	remake(a, true)
	if a.lacksWheels(dir) || !b.lacksWheels(dir) {
		t.Error("it is not the new set alone that is lacking")
	}
	remake(b, true)
	if a.lacksWheels(dir) || wanting(time.Hour, "a").lacksWheels(dir) {
		t.Error("a set would have the image booted a second time")
	}
	remake(wanting(time.Minute, "a", "slow"), false)
	if wanting(time.Minute, "slow", "a").lacksWheels(dir) {
		t.Error("sets that have failed would have the image booted at every reset")
	}
	if !wanting(time.Hour, "a", "slow").lacksWheels(dir) {
		t.Error("a longer timeout would change nothing")
	}
	if !a.lacksWheels(dir) {
		t.Error("a set would stay unprepared after the one that made it fail had gone")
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
