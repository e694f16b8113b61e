// Accelerators on several hosts: four processes on loopback, each with two chips of the stand-in plugin.
#include "base/environment.h"
#include "cli/program.h"
#include "cluster/network.h"
#include "engine/xla/discovery.h"
#include "support/expect.h"
#include "support/images.h"
#include "support/loopback_server.h"

namespace brume::testing {

// NOLINTNEXTLINE(misc-use-anonymous-namespace): GoogleTest looks for it beside Outcome
static void PrintTo(const Outcome& outcome, std::ostream* out) {
  *out << "status " << outcome.status << "\n" << outcome.output;
}

namespace {

namespace fs = std::filesystem;

using ::testing::AllOf;
using ::testing::DoubleNear;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::Pointwise;

constexpr int kKilled = 128 + 9;

// What launchers set, for the host $h. A TPU's own numbering of the hosts differs from theirs.
constexpr auto kTwoTpuSlices =
    "JOBSET_NAME=pod TPU_WORKER_HOSTNAMES=127.0.0.1,127.0.0.1 JOB_COMPLETION_INDEX=$((h % 2)) "
    "MEGASCALE_NUM_SLICES=2 MEGASCALE_SLICE_ID=$((h / 2)) MEGASCALE_COORDINATOR_ADDRESS=127.0.0.1 "
    "STAND_IN_HOST=\"$((h ^ 1)) 4\" ";
constexpr auto kNodes = "NNODES=4 NODE_RANK=$h JAX_COORDINATOR_ADDRESS=127.0.0.1 STAND_IN_HOST=\"$h 4\" ";

auto ends(int status, const auto& output) {
  return AllOf(Field(&Outcome::status, status), Field(&Outcome::output, output));
}
auto succeeds() { return Field(&Outcome::status, 0); }

class Pod : public CommandLine {
 protected:
  Pod() {
    write_file(folder_ / "model/unet/config.json", R"({
      "block_out_channels": [16], "layers_per_block": 1, "norm_num_groups": 4, "attention_head_dim": 2,
      "down_block_types": ["DownBlock2D"], "up_block_types": ["UpBlock2D"], "cross_attention_dim": 12})");
    write_file(folder_ / "pod.yml",
               std::format("{}train_new_unet: true\njax_cache_dir: {}\npjrt_plugin: {}\n"
                           "ici_fsdp_parallelism: 4\ndcn_data_parallelism: 2\n",
                           read_file(folder_ / "tiny.yml"), compiled_.string(), BRUME_STAND_IN_TPU));
  }

  [[nodiscard]] std::string command(const std::string& variables, const std::string& arguments) const {
    return std::format(
        "GCE_METADATA_HOST={} STAND_IN_CPU_PLUGIN='{}' STAND_IN_KIND=chip STAND_IN_GRID='4 1 1 2' "
        "STAND_IN_MEMORY=16000000000 {} timeout 900 $brume {}",
        metadata_.url().substr(std::string_view("http://").size()), xla::find_plugin(Platform::Cpu)->string(),
        variables, arguments);
  }

  [[nodiscard]] Outcome on_one_host(const std::string& arguments) const {
    return shell(command("", arguments));
  }

  std::vector<Outcome> on_four_hosts(const std::string& variables, const std::string& arguments) const {
    const int port = cluster::Network().listen("127.0.0.1", 0);
    std::ignore = shell(std::format(
        "for h in 0 1 2 3; do (JAX_COORDINATOR_PORT={} {}; echo $? >status-$h) >host-$h 2>&1 & done; wait",
        port, command(variables, arguments)));
    std::vector<Outcome> outcomes(4);
    for (int host = 0; host < 4; ++host)
      outcomes[host] = {std::stoi(read_file(folder_ / std::format("status-{}", host))),
                        read_file(folder_ / std::format("host-{}", host))};
    return outcomes;
  }

  [[nodiscard]] std::vector<std::string> files_in(const Path& folder) const {
    std::vector<std::string> names;
    for (const auto& entry : fs::directory_iterator(folder_ / folder))
      names.push_back(entry.path().filename());
    std::ranges::sort(names);
    return names;
  }

  // What the run did to the weights of the run "start".
  [[nodiscard]] Arrays changes_of(const std::string& run) const {
    Arrays changes = unet_of("start");
    for (const auto& [name, trained] : unet_of(run)) {
      std::vector<float> values = trained.to_vector<float>();
      std::ranges::transform(values, changes[name].to_vector<float>(), values.begin(), std::minus{});
      changes[name] = Array::of(trained.shape(), values);
    }
    return changes;
  }

  Path compiled_ = cache_folder() / "xla-tests";
  LoopbackServer metadata_{[](const std::string& /*request*/) { return response(404, ""); }};
};

TEST_F(Pod, TrainsAndSamplesAsOneHostDoesThoughAHostIsKilled) {
  succeed("train tiny.yml train_new_unet=true run_name=start learning_rate=0 max_train_steps=1");
  const std::string train =
      "train pod.yml max_train_steps=5 checkpoint_every=1 eval_every=5 eval_data_dir=photos "
      "timesteps_list=500 "
      "sample_prompts=[photo] run_name=";
  ASSERT_THAT(on_one_host(train + "one"), succeeds());

  const std::string third_dies = "STAND_IN_DIES_WITH=$([ $h = 2 ] && echo runs/pod/checkpoints/2)";
  const auto told = AllOf(Not(succeeds()), Field(&Outcome::output, HasSubstr("ost 2")));
  ASSERT_THAT(on_four_hosts(kTwoTpuSlices + third_dies, train + "pod"),
              ElementsAre(told, told, Field(&Outcome::status, kKilled), told));
  const std::vector<Outcome> hosts = on_four_hosts(kTwoTpuSlices, train + "pod");
  ASSERT_THAT(hosts, Each(ends(0, HasSubstr("stand-in: options.\nstand-in: met 4 hosts"))));
  EXPECT_THAT(hosts[0].output,
              AllOf(HasSubstr("8 x chip on 4 hosts, as data 2, fsdp 4"), HasSubstr("Resuming")));

  EXPECT_LT(difference(changes_of("pod"), changes_of("one")), 0.01);
  for (const auto* name : {"learning/loss", "learning/eval_loss"})
    EXPECT_THAT(metric("pod", name), Pointwise(DoubleNear(1e-4), metric("one", name))) << name;
  for (const auto* shard :
       {"state.safetensors", "state-1-0.safetensors", "state-2-0.safetensors", "state-3-0.safetensors"})
    EXPECT_FALSE(tensors(Path("runs/pod/checkpoints/5") / shard).empty());
  EXPECT_THAT(files_in("runs/pod/samples"), ElementsAre("step-5.png"));

  const std::string generate = "generate pod.yml run_name=pod prompt=photo output=";
  ASSERT_THAT(on_one_host(generate + "one.png"), succeeds());
  const auto silent = ends(0, Not(HasSubstr("pod.png")));
  ASSERT_THAT(on_four_hosts(kTwoTpuSlices, generate + "pod.png"),
              ElementsAre(ends(0, HasSubstr("pod.png")), silent, silent, silent));
  for (const auto& [drawn, expected] :
       {std::pair{"pod.png", "one.png"}, {"runs/pod/samples/step-5.png", "runs/one/samples/step-5.png"}})
    EXPECT_LT(relative_error(read_image(folder_ / drawn), read_image(folder_ / expected)), 0.01) << drawn;
}

TEST_F(Pod, GpuProcessesDivideTheCardsThatTheyShareAndCompileTogether) {
  fs::create_directory(folder_ / "driver");
  fs::create_symlink(BRUME_STAND_IN_TPU, folder_ / "driver/libcuda.so.1");
  fs::create_directories(compiled_);
  for (int host = 0; host < 4; ++host) {
    fs::create_directories(folder_ / std::format("cache-{}/brume", host));
    fs::create_symlink(compiled_, folder_ / std::format("cache-{}/brume/xla", host));
  }
  const auto test_with = [&](const std::string& cards) {
    return on_four_hosts(
        std::format("{}XDG_CACHE_HOME=$PWD/cache-$h LD_LIBRARY_PATH=$PWD/driver "
                    "STAND_IN_CARDS=$(set -- {}; shift $h; echo $1)",
                    kNodes, cards),
        std::format("devices hardware=gpu ici_data_parallelism=4 pjrt_plugin='{}'", BRUME_STAND_IN_TPU));
  };
  const auto has_options = [](const std::string& options) {
    return ends(0, AllOf(HasSubstr("memory_fraction " + options), HasSubstr("Self-test: passed")));
  };
  // The launcher has divided the second machine's cards.
  EXPECT_THAT(test_with("abcd abcd ef gh"),
              ElementsAre(has_options("node_id=0 num_nodes=4 visible_devices=[0, 1]."),
                          has_options("node_id=1 num_nodes=4 visible_devices=[2, 3]."),
                          has_options("node_id=2 num_nodes=4."), has_options("node_id=3 num_nodes=4.")));
  fs::remove(folder_ / "cache-3/brume/xla");
  EXPECT_THAT(test_with("ab cd ef gh"),
              Each(ends(0, AllOf(HasSubstr("Compiling self_test"), Not(HasSubstr("warning"))))));
  EXPECT_THAT(test_with("ab cd ef gh"), Each(ends(0, Not(HasSubstr("Compiling")))));
  EXPECT_THAT(test_with("ab ab ab ab"), Each(ends(2, HasSubstr("4 processes share 2 GPUs"))));
}

TEST_F(Pod, HostsThatFormNoMeshAreRefused) {
  EXPECT_THAT(shell(command("STAND_IN_HOST='0 4'", "train pod.yml")),
              ends(2, HasSubstr("1 process, but the plugin finds 8 devices on 4 hosts")));
  EXPECT_THAT(on_four_hosts(kNodes, "devices engine=xla"), Each(ends(2, HasSubstr("Set engine=native"))));
  EXPECT_THAT(on_four_hosts(kTwoTpuSlices,
                            "train pod.yml ici_data_parallelism=4 ici_fsdp_parallelism=1 "
                            "dcn_data_parallelism=1 dcn_fsdp_parallelism=2"),
              Each(ends(2, HasSubstr("Try ici_data_parallelism=1 ici_fsdp_parallelism=4."))));
}

TEST_F(Pod, AbsentGpuHostsAreSlicesAsRealOnesAre) {
  if (!xla::find_plugin(Platform::Gpu))
    GTEST_SKIP() << "scripts/install-plugin cuda-compiler has not been run";
  EXPECT_TRUE(is_refused("check tiny.yml compile_topology=h100x16 dcn_fsdp_parallelism=4", {"2 slices"}));
}

TEST_F(Pod, OnlyTheFirstOfSeveralCpuHostsGenerates) {
  use_model("sd1");
  EXPECT_THAT(on_four_hosts(kNodes, "generate tiny.yml"), Each(succeeds()));
  EXPECT_THAT(files_in("runs/tiny/samples"), ElementsAre("image.png"));
}

}  // namespace
}  // namespace brume::testing
