package netboot

import (
	"bytes"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/insomniacslk/dhcp/iana"
)

const (
	dhcpPort       = 67
	dhcpClientPort = 68
	tftpPort       = 69
	// proxyPort is where firmware that has its address asks a boot server for its file.
	proxyPort = 4011

	pxeClass = "PXEClient"
	// The names of the files that follow a machine's token.
	biosLoader = "bios.kkpxe"
	uefiLoader = "uefi.efi"
	scriptName = "boot.ipxe"
)

// bootDirectly is the vendor option that has firmware load the named file, with no menu and no further question.
var bootDirectly = []byte{6, 1, 8, 255}

// A policy says whom the listener answers.
type policy struct {
	// Address is this computer's, and Web is where it serves the rescue system.
	Address netip.Addr
	Web     string
	// Tokens has, for each MAC address that is being reset, the folder of its files.
	Tokens map[string]string
}

// A request is the firmware of a machine that is being reset asking to boot.
type request struct {
	MAC string
	// Unsupported says that the firmware is neither a BIOS nor 64-bit UEFI, and got no answer.
	Unsupported bool
}

// answer returns the reply to a packet that came to that port, if there is one, and who asked.
// A reply only says what to boot. It never gives out an address.
func (p policy) answer(packet []byte, port int) (reply []byte, from request) {
	asked, err := dhcpv4.FromBytes(packet)
	if err != nil || asked.OpCode != dhcpv4.OpcodeBootRequest || !asked.GatewayIPAddr.IsUnspecified() {
		return nil, request{}
	}
	token := p.Tokens[asked.ClientHWAddr.String()]
	// Some firmware has a class of its own, but still says what kind it is. UEFI's boot over HTTP is another protocol.
	class, kinds := asked.ClassIdentifier(), asked.ClientArch()
	wantsToBoot := strings.HasPrefix(class, pxeClass) || len(kinds) > 0 && !strings.HasPrefix(class, "HTTPClient")
	expected, replyType := dhcpv4.MessageTypeDiscover, dhcpv4.MessageTypeOffer
	if port == proxyPort {
		expected, replyType = dhcpv4.MessageTypeRequest, dhcpv4.MessageTypeAck
	}
	if token == "" || !wantsToBoot || asked.MessageType() != expected {
		return nil, request{}
	}

	from = request{MAC: asked.ClientHWAddr.String()}
	var file string
	var isUEFI bool
	switch {
	case bytes.Contains(asked.Options.Get(dhcpv4.OptionUserClassInformation), []byte("iPXE")):
		file = p.Web + "/" + token + "/" + scriptName
	case len(kinds) == 0 || kinds[0] == iana.INTEL_X86PC:
		file = token + "/" + biosLoader
	case slices.Contains([]iana.Arch{iana.EFI_X86_64, iana.EFI_BC}, kinds[0]):
		file, isUEFI = token+"/"+uefiLoader, true
	default:
		from.Unsupported = true
		return nil, from
	}
	server := net.IP(p.Address.AsSlice())
	r := &dhcpv4.DHCPv4{
		OpCode: dhcpv4.OpcodeBootReply, HWType: asked.HWType, TransactionID: asked.TransactionID, Flags: asked.Flags,
		ClientHWAddr: asked.ClientHWAddr, ClientIPAddr: asked.ClientIPAddr, ServerIPAddr: server,
		Options: dhcpv4.OptionsFromList(
			dhcpv4.OptMessageType(replyType), dhcpv4.OptServerIdentifier(server), dhcpv4.OptClassIdentifier(pxeClass)),
	}
	if id := asked.Options.Get(dhcpv4.OptionClientMachineIdentifier); len(id) == 17 { // A type and a GUID.
		r.UpdateOption(dhcpv4.OptGeneric(dhcpv4.OptionClientMachineIdentifier, id))
	}
	// Some UEFI firmware ignores an offer with the vendor option. Without it, each asks again at the proxy port.
	if !isUEFI {
		r.UpdateOption(dhcpv4.OptGeneric(dhcpv4.OptionVendorSpecificInformation, bootDirectly))
	}
	if !isUEFI || port == proxyPort {
		r.BootFileName = file
	}
	return r.ToBytes(), from
}
