#include "formats/video/container.h"

#include <algorithm>
#include <array>
#include <ranges>
#include <utility>

#include "formats/image/decoder.h"
#include "formats/video.h"

namespace brume::video {
namespace {

using image::Refusal;

constexpr std::array kDemuxers{"mov", "matroska", "avi", "gif"};  // for each Format

bool is_moving_picture(const AVStream* stream) {
  constexpr int kStills =
      AV_DISPOSITION_ATTACHED_PIC | AV_DISPOSITION_TIMED_THUMBNAILS | AV_DISPOSITION_STILL_IMAGE;
  return stream->codecpar->codec_type == AVMEDIA_TYPE_VIDEO && (stream->disposition & kStills) == 0;
}

}  // namespace

Container::Container(std::string_view bytes) : bytes_(bytes), format_(checked_format(bytes)) {
  open();
  if (format_ == Format::Mp4) check_index();
  choose_stream();
  // A parser takes a damaged key frame for an ordinary one, and the video would start at the next.
  if (format_ == Format::Mp4 || format_ == Format::Matroska) demuxer_->flags |= AVFMT_FLAG_NOPARSE;
}

const AVPacket* Container::next() {
  while (true) {
    av_packet_unref(packet_.get());
    errors_.clear();
    const int status = av_read_frame(demuxer_.get(), packet_.get());
    // Matroska's demuxer passes over damage and a sudden end, and only logs them.
    const bool is_harmless = errors_.empty() || errors_.contains("keyframes") || errors_.contains("BlockAdd");
    if (format_ == Format::Matroska && !is_harmless) check(AVERROR_INVALIDDATA);
    if (status == AVERROR_EOF) return nullptr;
    check(status);
    if (packet_->stream_index != stream_->index) continue;
    if (++packets_ > kMostVideoFrames)
      throw Refusal(std::format("has more frames than the limit of {}", kMostVideoFrames));
    if ((packet_->flags & AV_PKT_FLAG_CORRUPT) != 0) image::refuse_cut_short();
    if (packet_->size > 0 && !lacks_its_references(*packet_)) return packet_.get();
  }
}

bool Container::is_shown(const AVPacket& packet) const {
  constexpr unsigned kVp8ShowFrame = 0x10;
  if (stream_->codecpar->codec_id == AV_CODEC_ID_VP8 && (packet.data[0] & kVp8ShowFrame) == 0) return false;
  return (packet.flags & AV_PKT_FLAG_DISCARD) == 0;  // by an edit list
}

int Container::read(void* self, std::uint8_t* into, int size) {
  Container& file = *static_cast<Container*>(self);
  if (file.at_ >= std::ssize(file.bytes_)) return AVERROR_EOF;
  const auto copied = static_cast<int>(file.bytes_.copy(reinterpret_cast<char*>(into), size, file.at_));
  file.at_ += copied;
  return copied;
}

// FFmpeg turns other origins into SEEK_SET.
std::int64_t Container::seek(void* self, std::int64_t offset, int from) {
  Container& file = *static_cast<Container*>(self);
  if (from == AVSEEK_SIZE) return std::ssize(file.bytes_);
  if (from != SEEK_SET || offset < 0) return AVERROR(EINVAL);
  return file.at_ = offset;
}

void Container::release(AVIOContext* input) {
  av_free(input->buffer);
  avio_context_free(&input);
}

void Container::open() {
  constexpr int kBuffer = 32 << 10;
  capture_log();
  auto* buffer = static_cast<std::uint8_t*>(allocated(av_malloc(kBuffer)));
  input_.reset(allocated(avio_alloc_context(buffer, kBuffer, 0, this, read, nullptr, seek)));
  const char* name = kDemuxers[std::to_underlying(format_)];
  Owned<AVFormatContext> demuxer = own(avformat_alloc_context());
  demuxer->pb = input_.get();
  demuxer->opaque = &errors_;
  demuxer->io_open = [](AVFormatContext*, AVIOContext**, const char*, int, AVDictionary**) {
    return AVERROR(EPERM);
  };
  demuxer->format_whitelist = allocated(av_strdup(name));  // these two bind the demuxers that it may nest
  demuxer->protocol_whitelist = allocated(av_strdup("none"));
  AVFormatContext* opened = demuxer.release();  // freed if it fails
  check(avformat_open_input(&opened, "", av_find_input_format(name), nullptr));
  demuxer_.reset(opened);
}

void Container::choose_stream() {
  const std::span streams(demuxer_->streams, demuxer_->nb_streams);
  auto videos = streams | std::views::filter(is_moving_picture);
  if (videos.empty()) throw Refusal("holds no video");
  stream_ = std::ranges::max(videos, {}, [](const AVStream* stream) {
    return std::pair(stream->disposition & AV_DISPOSITION_DEFAULT,
                     Index{stream->codecpar->width} * stream->codecpar->height);
  });
  for (AVStream* stream : streams)
    if (stream != stream_) stream->discard = AVDISCARD_ALL;
}

// The box of samples need not state its length, and an end between two of them passes for the true one.
void Container::check_index() const {
  for (AVStream* stream : std::span(demuxer_->streams, demuxer_->nb_streams)) {
    for (int i = 0; i < avformat_index_get_entries_count(stream); ++i) {
      const AVIndexEntry* sample = avformat_index_get_entry(stream, i);
      if (sample->pos > std::ssize(bytes_) - sample->size) image::refuse_cut_short();
    }
  }
}

void Container::check(int status) {
  if (status < 0 && (errors_.contains("ended prematurely") || errors_.contains("moov atom not found")))
    image::refuse_cut_short();
  check_input(status);
}

// A file that was cut from a longer one may start before a key frame, or with frames that follow the key
// frame but are shown before it.
bool Container::lacks_its_references(const AVPacket& packet) {
  if (is_past_start_ || format_ == Format::Gif) return false;
  if (!first_key_time_) {
    if ((packet.flags & AV_PKT_FLAG_KEY) != 0) first_key_time_ = packet.pts;
    return !first_key_time_;
  }
  is_past_start_ = format_ == Format::Avi || packet.pts == AV_NOPTS_VALUE || packet.pts >= *first_key_time_;
  return !is_past_start_;
}

}  // namespace brume::video
