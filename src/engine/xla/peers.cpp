#include "engine/xla/peers.h"

#include <algorithm>
#include <ranges>

namespace brume::xla {
namespace {

// Answers one of the plugin's calls, through which no exception may pass.
template <class Args, class Action>
PJRT_Error* serve(Args* args, const Action& action) try {
  action(*static_cast<Hosts*>(args->user_arg), "plugin/" + std::string(args->key, args->key_size));
  return nullptr;
} catch (const std::exception& problem) {
  const auto* coded = dynamic_cast<const PluginError*>(&problem);
  const std::string_view message = problem.what();
  return (*args->callback_error)(coded != nullptr ? coded->code : PJRT_Error_Code_UNAVAILABLE, message.data(),
                                 message.size());
}

template <class Args>
PJRT_Error* look_up(Args* args, std::optional<double> seconds, PJRT_Error_Code if_absent) {
  return serve(args, [&](Hosts& hosts, const std::string& key) {
    const std::optional<std::string> value = hosts.get(key, seconds);
    if (!value) throw PluginError(std::format("No host has set {}.", key), if_absent);
    args->value = static_cast<char*>(::operator new(value->size()));
    args->value_size = value->copy(args->value, value->size());
    args->value_deleter_callback = [](char* bytes) { ::operator delete(bytes); };
  });
}

}  // namespace

// The first host joins the lines, so that the requests grow with the number of hosts and not with its square.
std::vector<std::string> Peers::gather(const std::string& line) {
  const std::string round = std::format("xla/{}/", rounds_++);
  hosts_->put(round + std::to_string(hosts_->rank()), line);
  if (hosts_->rank() == 0) {
    std::string all;
    for (Index rank = 0; rank < hosts_->count(); ++rank)
      all += hosts_->get(round + std::to_string(rank), std::nullopt).value() + '\n';
    hosts_->put(round + "all", all);
  }
  auto lines = hosts_->get(round + "all", std::nullopt).value() | std::views::split('\n') |
               std::ranges::to<std::vector<std::string>>();
  lines.pop_back();
  return lines;
}

void Peers::share_store(PJRT_Client_Create_Args& client) const {
  client.kv_put_user_arg = client.kv_get_user_arg = client.kv_try_get_user_arg = hosts_;
  client.kv_put_callback = [](PJRT_KeyValuePutCallback_Args* args) {
    return serve(args, [&](Hosts& hosts, const std::string& key) {
      hosts.put(key, std::string(args->value, args->value_size));
    });
  };
  client.kv_get_callback = [](PJRT_KeyValueGetCallback_Args* args) {
    const int limit = args->timeout_in_ms;  // an endless wait arrives as -1
    return look_up(args, limit < 0 ? std::nullopt : std::optional(limit / 1000.0),
                   PJRT_Error_Code_DEADLINE_EXCEEDED);
  };
  client.kv_try_get_callback = [](PJRT_KeyValueTryGetCallback_Args* args) {
    return look_up(args, 0, PJRT_Error_Code_NOT_FOUND);
  };
}

}  // namespace brume::xla
