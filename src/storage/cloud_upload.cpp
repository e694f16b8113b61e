#include "storage/cloud_upload.h"

#include <algorithm>
#include <cstdlib>

#include "base/phase.h"

namespace brume {
namespace {

constexpr auto kAnyBytes = "Content-Type: application/octet-stream";

std::string upload_url(const CloudClient& client, const std::string& address, std::string_view type) {
  const ObjectName object(address);
  if (object.name.empty() || object.name.ends_with('/'))
    fail<InputError>("Cannot write {}, which is the name of a folder. Name a file.", address);
  return std::format("{}?uploadType={}&name={}", client.objects_url(object, "/upload"), type,
                     http::escape(object.name));
}

class ResumableUpload {
 public:
  ResumableUpload(const CloudClient& client, const std::string& address, Index size,
                  const UploadSource& source)
      : client_(client), address_(address), size_(size), source_(source) {}

  void run() {
    client_.settings().retry.run(address_, [this] { resume(); }, furthest_);
  }

 private:
  void resume() {
    if (session_.empty()) {
      start();
    } else if (put("*", {})) {  // which asks how much has arrived
      return;
    }
    while (true) {
      const Index from = stored_;
      const Index count = std::min(client_.settings().upload_chunk, size_ - from);
      if (put(count == 0 ? "*" : std::format("{}-{}", from, from + count - 1), source_(from, count))) return;
      if (stored_ <= from) throw http::Unavailable("the service kept none of what was sent");
    }
  }

  void start() {
    const http::Response response = client_.attempt(
        {.url = upload_url(client_, address_, "resumable"),
         .method = "POST",
         .headers = {"Content-Type: application/json", std::format("X-Upload-Content-Length: {}", size_)},
         .body = "{}"});
    session_ = response.header("location");
    stored_ = 0;
    if (!response.ok() || session_.empty()) client_.refused(response, "write", address_);
  }

  // Whether the object is complete.
  bool put(const std::string& range, std::string_view bytes) {
    const http::Response response =
        client_.attempt({.url = session_,
                         .follow_redirects = false,
                         .method = "PUT",
                         .headers = {kAnyBytes, std::format("Content-Range: bytes {}/{}", range, size_)},
                         .body = bytes});
    if (response.ok()) return true;
    if (response.status == 404 || response.status == 410) {
      session_.clear();
      throw http::Unavailable("the service has forgotten the upload");
    }
    if (response.status != 308) client_.refused(response, "write", address_);
    const std::string kept = response.header("range");  // "bytes=0-42", or absent
    const Index last = kept.empty() ? -1 : std::strtol(&kept[kept.find('-') + 1], nullptr, 10);
    stored_ = std::clamp<Index>(last, -1, size_ - 1) + 1;
    furthest_ = std::max(furthest_, stored_);
    note_progress();
    return false;
  }

  const CloudClient& client_;
  const std::string& address_;
  Index size_;
  const UploadSource& source_;
  std::string session_;  // a URL that is as secret as a token
  Index stored_ = 0;
  Index furthest_ = 0;
};

}  // namespace

void upload_object(const CloudClient& client, const std::string& address, Index size,
                   const UploadSource& source) {
  // A small one is worth neither a second request nor resuming.
  if (size == 0 || size > client.settings().upload_chunk / 4) {
    ResumableUpload(client, address, size, source).run();
    return;
  }
  const http::Response response = client.send(address, {.url = upload_url(client, address, "media"),
                                                        .method = "POST",
                                                        .headers = {kAnyBytes},
                                                        .body = source(0, size)});
  if (!response.ok()) client.refused(response, "write", address);
}

}  // namespace brume
