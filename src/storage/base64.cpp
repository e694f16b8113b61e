#include "storage/base64.h"

#include <openssl/evp.h>

#include "base/shape.h"

namespace brume {

std::string base64_of(std::string_view bytes) {
  std::string text(4 * ceil_div(std::ssize(bytes), 3), '\0');
  EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                  reinterpret_cast<const unsigned char*>(bytes.data()), static_cast<int>(bytes.size()));
  return text;
}

}  // namespace brume
