// A statically linked glibc still loads the NSS modules listed in the host's nsswitch.conf, and crashes in some, such
// as systemd's myhostname. This constructor restricts lookups to the built-in sources.
#include <nss.h>

__attribute__((constructor)) static void use_built_in_sources(void) {
  __nss_configure_lookup("hosts", "files dns");
  __nss_configure_lookup("passwd", "files");
}
