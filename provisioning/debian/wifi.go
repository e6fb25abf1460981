package debian

import (
	"crypto/pbkdf2"
	"crypto/sha1"
	"errors"
	"fmt"
)

// WiFi is a WPA2 or WPA3 network with a password, or an open one without.
type WiFi struct{ SSID, Password string }

// config returns the settings of wpa_supplicant, with every value in hex so that none needs quoting.
func (w WiFi) config() ([]byte, error) {
	if len(w.SSID) == 0 || len(w.SSID) > 32 {
		return nil, errors.New("the name of a Wi-Fi network has 1 to 32 bytes; check it")
	}
	security := "key_mgmt=NONE"
	if w.Password != "" {
		if len(w.Password) < 8 || len(w.Password) > 63 {
			return nil, errors.New("a Wi-Fi password has 8 to 63 characters; check it, or give none for an open network")
		}
		key, err := pbkdf2.Key(sha1.New, w.Password, []byte(w.SSID), 4096, 32)
		if err != nil {
			return nil, err
		}
		security = fmt.Sprintf("key_mgmt=WPA-PSK WPA-PSK-SHA256 SAE\n\tpsk=%x\n\tsae_password=%x", key, w.Password)
	}
	// WPA3 needs protected management frames. The global pmf=1 asks for them only of a card that has them,
	// whereas ieee80211w=1 in the network's block asks regardless, and an older card then cannot join.
	return fmt.Appendf(nil, "pmf=1\nnetwork={\n\tssid=%x\n\tscan_ssid=1\n\t%s\n}\n", w.SSID, security), nil
}
