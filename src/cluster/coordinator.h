#pragma once

#include <list>
#include <map>
#include <set>

#include "cluster/network.h"
#include "cluster/watch.h"

namespace brume::cluster {

// The service that host 0 gives to all hosts, itself included: it lets them in, holds the store, joins their
// gathers, and tells them when the job is over. It listens only until all have come.
class Coordinator {
 public:
  Coordinator(Index count, const std::string& address, int port, std::string key, const Limits& limits);

  [[nodiscard]] int port() const { return port_; }

 private:
  using Link = Network::Link;

  struct Peer {
    std::string nonce;
    std::optional<Index> rank;  // once it is let in
    double heard = 0;
  };
  struct Reader {  // of a key that has no value yet
    Link link;
    Index request;
    std::string key;
    double until;
  };

  void listen(const std::string& address, int port);
  void receive(Link link, Message message);
  void admit(Link link, const Message& hello);
  void gather(Index rank, std::string value);
  void answer_readers();
  void lose(Link link, const std::string& why);
  void tick();
  void judge();
  void send_to_others(const Frame& frame);

  Index count_;
  std::string key_;
  Limits limits_;
  int port_ = 0;
  std::map<Link, Peer> peers_;
  std::map<Index, Link> links_;  // by rank
  std::set<std::string> refusals_;

  std::map<std::string, std::string> store_;
  std::list<Reader> readers_;
  std::map<Index, std::string> gathered_;

  std::optional<Watch> watch_;  // once all have come
  Frame end_;
  double ended_ = 0;
  Network network_;  // last, since its thread uses the rest
};

}  // namespace brume::cluster
