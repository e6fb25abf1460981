package netboot

import (
	"bytes"
	"net"
	"net/netip"
	"testing"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/insomniacslk/dhcp/iana"
)

const mac = "52:54:00:aa:bb:01"

var oneLaptop = policy{
	Address: netip.MustParseAddr("192.0.2.1"), Web: "http://192.0.2.1:7025", Tokens: map[string]string{mac: "TOKEN"},
}

// asking returns what a BIOS with that address broadcasts, with the changes made.
func asking(address string, changes ...dhcpv4.Modifier) []byte {
	card, _ := net.ParseMAC(address)
	m, _ := dhcpv4.NewDiscovery(card, append([]dhcpv4.Modifier{
		class("PXEClient:Arch:00000:UNDI:002001"), kind(iana.INTEL_X86PC),
		dhcpv4.WithGeneric(dhcpv4.OptionClientMachineIdentifier, bytes.Repeat([]byte{7}, 17)),
	}, changes...)...)
	return m.ToBytes()
}

func class(name string) dhcpv4.Modifier { return dhcpv4.WithOption(dhcpv4.OptClassIdentifier(name)) }
func kind(k iana.Arch) dhcpv4.Modifier  { return dhcpv4.WithOption(dhcpv4.OptClientArch(k)) }

var (
	again  = dhcpv4.WithMessageType(dhcpv4.MessageTypeRequest)
	asIPXE = dhcpv4.WithGeneric(dhcpv4.OptionUserClassInformation, []byte("iPXE"))
)

func TestEachFirmwareIsToldItsFile(t *testing.T) {
	const script = "http://192.0.2.1:7025/TOKEN/boot.ipxe"
	for name, c := range map[string]struct {
		packet   []byte
		port     int
		file     string
		directly bool
	}{
		"a BIOS":               {asking(mac), dhcpPort, "TOKEN/bios.kkpxe", true},
		"a vendor's own class": {asking(mac, class("Acme")), dhcpPort, "TOKEN/bios.kkpxe", true},
		"UEFI at first":        {asking(mac, kind(7)), dhcpPort, "", false},
		"UEFI at the proxy":    {asking(mac, kind(9), again), proxyPort, "TOKEN/uefi.efi", false},
		"iPXE under a BIOS":    {asking(mac, asIPXE), dhcpPort, script, true},
		"iPXE under UEFI":      {asking(mac, kind(7), asIPXE, again), proxyPort, script, true},
	} {
		packet, from := oneLaptop.answer(c.packet, c.port)
		reply, err := dhcpv4.FromBytes(packet)
		if err != nil || from != (request{MAC: mac}) {
			t.Fatalf("%s: %v, from %+v", name, err, from)
		}
		isPXE := reply.ClassIdentifier() == "PXEClient" && reply.Options.Has(dhcpv4.OptionClientMachineIdentifier) &&
			reply.ServerIdentifier().String() == "192.0.2.1" && reply.ServerIPAddr.String() == "192.0.2.1"
		if !isPXE || reply.BootFileName != c.file || reply.Options.Has(dhcpv4.OptionVendorSpecificInformation) != c.directly {
			t.Errorf("%s gets %s", name, reply.Summary())
		}
	}
}

func TestNothingElseIsAnswered(t *testing.T) {
	ordinary := []dhcpv4.Modifier{class("MSFT 5.0"), dhcpv4.WithoutOption(dhcpv4.OptionClientSystemArchitectureType)}
	for name, packet := range map[string][]byte{
		"another computer":         asking("52:54:00:aa:bb:02"),
		"the laptop's own system":  asking(mac, ordinary...),
		"its request for a lease":  asking(mac, again),
		"UEFI's boot over HTTP":    asking(mac, class("HTTPClient:Arch:00016"), kind(16)),
		"a relay of another LAN's": asking(mac, dhcpv4.WithGatewayIP(net.IPv4(192, 0, 2, 9))),
		"a packet that is cut":     asking(mac)[:100],
	} {
		if reply, from := oneLaptop.answer(packet, dhcpPort); reply != nil || from != (request{}) {
			t.Errorf("%s is answered, as %+v", name, from)
		}
	}
	if reply, from := oneLaptop.answer(asking(mac, kind(iana.EFI_IA32)), dhcpPort); reply != nil || !from.Unsupported {
		t.Errorf("32-bit UEFI is answered, as %+v", from)
	}
}

func FuzzAnswerGivesNoAddressAndIsForTheLaptopAlone(f *testing.F) {
	f.Add(asking(mac), false)
	f.Add(asking(mac, kind(7), asIPXE, again), true)
	f.Fuzz(func(t *testing.T, packet []byte, atProxy bool) {
		answer, _ := oneLaptop.answer(packet, map[bool]int{false: dhcpPort, true: proxyPort}[atProxy])
		if answer == nil {
			return
		}
		reply, err := dhcpv4.FromBytes(answer)
		if err != nil || len(answer) > 576 {
			t.Fatalf("the answer has %d bytes: %v", len(answer), err)
		}
		givesLease := !reply.YourIPAddr.IsUnspecified() || reply.Options.Has(dhcpv4.OptionIPAddressLeaseTime)
		if givesLease || reply.ClientHWAddr.String() != mac {
			t.Fatal(reply.Summary())
		}
	})
}
