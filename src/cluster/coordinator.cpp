#include "cluster/coordinator.h"

#include <chrono>
#include <limits>
#include <ranges>
#include <system_error>
#include <thread>
#include <utility>

#include "base/error.h"
#include "base/log.h"

namespace brume::cluster {
namespace {

constexpr double kHandshakeSeconds = 10;
constexpr double kFarewellSeconds = 2;

}  // namespace

Coordinator::Coordinator(Index count, const std::string& address, int port, std::string key,
                         const Limits& limits)
    : count_(count), key_(std::move(key)), limits_(limits) {
  listen(address, port);
  const auto challenge = [this](Link link) {
    const Peer& peer = peers_[link] = {.nonce = random_nonce(), .heard = network_.now()};
    network_.send(link, frame_of({Kind::Challenge, {}, {peer.nonce}}));
  };
  network_.start({.accepted = challenge,
                  .received = std::bind_front(&Coordinator::receive, this),
                  .lost = std::bind_front(&Coordinator::lose, this),
                  .tick = [this] { tick(); }});
}

// The job's last start may still hold the port.
void Coordinator::listen(const std::string& address, int port) {
  constexpr double kPause = 0.1;
  for (Index attempt = 0; port_ == 0; ++attempt) {
    try {
      port_ = network_.listen(address, port);
    } catch (const std::system_error& problem) {
      if (problem.code().value() != EADDRINUSE || static_cast<double>(attempt) * kPause >= limits_.join) {
        fail("Host 0 cannot listen on port {}: {}. Name another in JAX_COORDINATOR_PORT.", port,
             problem.code().message());
      }
      if (attempt == 0) log::warn("Port {} is in use. Waiting for it.", port);
      std::this_thread::sleep_for(std::chrono::duration<double>(kPause));
    }
  }
}

void Coordinator::receive(Link link, Message message) {
  Peer& peer = peers_.at(link);
  if (!peer.rank) {
    admit(link, message);
    return;
  }
  const double now = peer.heard = network_.now();
  const auto [first, second] = message.numbers;
  std::string& text = message.texts.at(0);
  switch (message.kind) {
    case Kind::Beat:
      if (peer.rank == 0) send_to_others(frame_of(message));
      if (watch_) watch_->beat(*peer.rank, {text, static_cast<std::uint64_t>(first)}, second != 0, now);
      break;
    case Kind::Put:
      store_[text] = std::move(message.texts.at(1));
      answer_readers();
      network_.send(link, frame_of({Kind::Answer, {first}}));
      break;
    case Kind::Get:
      readers_.emplace_back(
          link, first, text,
          second < 0 ? std::numeric_limits<double>::infinity() : now + (static_cast<double>(second) / 1000));
      answer_readers();
      break;
    case Kind::Gather:
      gather(*peer.rank, std::move(text));
      break;
    case Kind::Done:
      watch_.value().done(*peer.rank, {static_cast<int>(first), text}, now);
      judge();
      break;
    default:
      fail("it is out of turn");
  }
}

void Coordinator::admit(Link link, const Message& hello) {
  if (hello.kind != Kind::Hello) fail("it is out of turn");
  Peer& peer = peers_.at(link);
  const auto [rank, count] = hello.numbers;
  std::string refusal;
  if (!proves(hello, key_, peer.nonce)) {
    refusal = "it belongs to another job, or has another BRUME_CLUSTER_SECRET";
  } else if (count != count_ || rank < 0 || rank >= count) {
    refusal = std::format("it is host {} of {}, but this job has {} hosts", rank, count, count_);
  } else if (watch_ || links_.contains(rank)) {
    refusal = std::format("another process is host {} already", rank);
  }
  if (!refusal.empty()) {
    if (refusals_.insert(refusal).second) log::warn("A process was turned away: {}.", refusal);
    network_.send(link, frame_of({Kind::Refusal, {}, {refusal}}));
    return;
  }
  network_.send(link, frame_of({Kind::Welcome, {}, {proof_of(key_, Kind::Welcome, hello.texts.at(1))}}));
  network_.trust(link);
  peer.rank = rank;
  peer.heard = network_.now();
  links_[rank] = link;
  if (std::ssize(links_) < count_ || end_) return;
  network_.stop_listening();
  watch_.emplace(count_, limits_, network_.now());
  for (const Link each : std::views::values(links_)) network_.send(each, frame_of({Kind::Start}));
}

void Coordinator::gather(Index rank, std::string value) {
  watch_.value().open_gather();
  gathered_[rank] = std::move(value);
  if (std::ssize(gathered_) < count_) return;
  Message answer{Kind::Answer, {kGatherRequest}};
  answer.texts.assign_range(std::exchange(gathered_, {}) | std::views::values | std::views::as_rvalue);
  const Frame frame = frame_of(answer);
  for (const Link link : std::views::values(links_)) network_.send(link, frame);
  watch_->close_gather(network_.now());
}

void Coordinator::answer_readers() {
  std::erase_if(readers_, [&](const Reader& reader) {
    Message answer{Kind::Answer, {reader.request}};
    if (const auto found = store_.find(reader.key); found != store_.end()) answer.texts = {found->second};
    if (answer.texts.empty() && network_.now() < reader.until) return false;
    network_.send(reader.link, frame_of(answer));
    return true;
  });
}

// Before the start its place is free again, for a host that is restarted.
void Coordinator::lose(Link link, const std::string& why) {
  const std::optional<Index> rank = peers_.extract(link).mapped().rank;
  if (!rank) return;
  links_.erase(*rank);
  if (watch_) watch_->lose(*rank, why);
  judge();
}

void Coordinator::tick() {
  std::vector<Link> silent;
  for (const auto& [link, peer] : peers_)
    if (network_.now() - peer.heard > (peer.rank ? limits_.silence : kHandshakeSeconds))
      silent.push_back(link);
  for (const Link link : silent) {
    // It is told too, so that it does not blame host 0, should it wake.
    if (const std::optional<Index> rank = peers_.at(link).rank; rank && watch_) {
      watch_->lose(*rank, silent_for(limits_.silence));
      judge();
    }
    network_.close(link);
    lose(link, silent_for(limits_.silence));
  }
  answer_readers();
  judge();
}

void Coordinator::judge() {
  const double now = network_.now();
  if (!end_) {
    std::optional<Ending> ending = watch_ ? watch_->verdict(now) : std::nullopt;
    if (!watch_ && now > limits_.join) {
      std::vector<Index> missing(std::from_range, std::views::iota(Index{0}, count_));
      std::erase_if(missing, [&](Index rank) { return links_.contains(rank); });
      ending = {1, std::format("{} of {} did not join within {:g} s (join_timeout_seconds). Check that all "
                               "were started, and can reach port {} of host 0.",
                               name_hosts(missing), count_, limits_.join, port_)};
    }
    if (!ending) return;
    end_ = frame_of({Kind::End, {ending->status}, {ending->message}});
    ended_ = now;
    send_to_others(end_);
  }
  // Host 0 takes this service with it, so it hears last, when the others have hung up.
  if (links_.contains(0) && (links_.size() == 1 || now - ended_ > kFarewellSeconds))
    network_.send(links_.at(0), end_);
}

void Coordinator::send_to_others(const Frame& frame) {
  for (const auto& [rank, link] : links_)
    if (rank != 0) network_.send(link, frame);
}

}  // namespace brume::cluster
