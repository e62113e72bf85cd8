"""A script's calls to the runtime, against the model that it is given."""

import json
import random

import pytest
from mlcheck.checks import limits
from mlcheck.checks.unity.csharp.codebase import Codebase
from mlcheck.checks.unity.script_runs import RUNNING_WORDS
from mlcheck.fixtures.unity_project import guid_of, policy, reference
from support import mlcheck, model

from .scripted import IMAGE, NET, WORKER, backends, faults, net, runner, two_inputs

OLD_WORKER = "var w = WorkerFactory.CreateWorker(BackendType.CPU, ModelLoader.Load(net));"
BARRACUDA_WORKER = "var w = WorkerFactory.CreateWorker(WorkerFactory.Type.CSharpBurst, ModelLoader.Load(net));"


def test_a_script_that_fits_leaves_nothing_unchecked(project):
    runner(project, f'{WORKER} w.SetInput("image", {IMAGE}); w.Schedule(); var t = w.PeekOutput(1) as Tensor<int>;')
    report = project.check()
    assert (report.raised, sum(report["not_checked"].values())) == ([], 0)


@pytest.mark.parametrize(
    ("line", "rule"),
    [
        (f'w.SetInput("picture", {IMAGE});', "input-unknown"),
        (f"w.SetInput(1, {IMAGE});", "input-unknown"),
        (f"w.Schedule({IMAGE}, {IMAGE});", "input-unknown"),
        ('w?.PeekOutput(name: "score");', "output-unknown"),
        ("w.CopyOutput(2, ref held);", "output-unknown"),
        ('w.PeekOutput("inner");', "output-unknown"),
        ("w.Schedule(new Tensor<int>(new TensorShape(1, 3, 8, 8)));", "tensor-type"),
        ('var t = w.PeekOutput("labels").ReadbackAndClone() as Tensor<float>;', "tensor-type"),
        ("w.Schedule(new Tensor<float>(new TensorShape(1, 8, 8, 3)));", "tensor-shape"),
        ("w.Schedule(new Tensor<float>(new TensorShape(new[] { 3, 8, 8 })));", "tensor-shape"),
        ("w.Schedule(new Tensor<float>(new TensorShape(1, 3, Screen.width, 9)));", "tensor-shape"),
        ("w.Schedule(TextureConverter.ToTensor(texture, 8, 8, 4));", "tensor-shape"),
        ("w.Schedule(TextureConverter.ToTensor(texture, width: 16));", "tensor-shape"),
        ("w.Schedule(new Tensor<float>(new(1, 3, 8, 9)));", "tensor-shape"),
        ("Vector2Int s = new(8, 9); w.Schedule(new Tensor<float>(new TensorShape(1, 3, s.x, s.y)));", "tensor-shape"),
        ("w.Schedule(TextureConverter.ToTensor(texture, new TextureTransform().SetDimensions(9)));", "tensor-shape"),
        (
            "var how = new TextureTransform(); how.SetDimensions(8, 8, 3); how.SetTensorLayout(TensorLayout.NHWC);"
            " w.Schedule(TextureConverter.ToTensor(texture, how));",
            "tensor-shape",
        ),
        ("for (int i = 0; i < 3; i++) w.PeekOutput(i);", "output-unknown"),
        ('foreach (var name in new[] { "scores", "wrong" }) w.PeekOutput(name);', "output-unknown"),
        (f"commands.ScheduleWorker(w, {IMAGE}, {IMAGE});", "input-unknown"),
        ("w.Schedule();", "input-unset"),
    ],
)
def test_a_wrong_call_is_an_error_at_its_line(project, line, rule):
    runner(project, f"{WORKER}\n{line}")
    assert faults(project.check()) == [(rule, "error", 7)]


def test_a_wrong_name_does_not_hide_a_wrong_shape(project):
    runner(project, f'{WORKER} w.SetInput("x", new Tensor<float>(new TensorShape(1, 99))); w.Schedule();')
    assert sorted(faults(project.check())) == [("input-unknown", "error", 6), ("tensor-shape", "error", 6)]


@pytest.mark.parametrize(
    ("members", "name", "saved"),
    [
        ('const string Prefix = "sco";', 'Prefix + "ring"', {}),
        ("static readonly int Number = 2 * 3 - 1;", '$"out_{Number}"', {}),
        ('public string output = "scores";', "output", {"output": "saved"}),
        ('[field: SerializeField] string Output { get; set; } = "scores";', "Output", {"<Output>k__BackingField": "x"}),
        ('[FormerlySerializedAs("old")] public string output = "scores";', "output", {"old": "x"}),
        ('string Output => "wrong";', "this.Output", {}),
        ('string output; void Awake() { output = "wrong"; }', "output", {}),
        ('string[] names = { "scores", "wrong" };', "names[1]", {}),
        ("public string[] names;", "names[1]", {"names": ["scores", "wrong"]}),
        ("[Serializable] public class Set { public string o; } public Set set;", "set.o", {"set": {"o": "x"}}),
        ('static class Names { public const string Out = "wrong"; }', "Names.Out", {}),
        ('string Name(int n) { return "out" + n; }', "Name(1)", {}),
        ("public bool other;", 'other ? "wrong" : "scores"', {"other": 1}),
    ],
)
def test_a_name_is_followed(project, members, name, saved):
    runner(project, f"{WORKER}\nw.PeekOutput({name});", members, **saved)
    assert faults(project.check()) == [("output-unknown", "error", 7)]


@pytest.mark.parametrize(
    ("members", "lines"),
    [
        ("", "w.PeekOutput(Settings.Load());"),
        ("", 'var name = "wrong"; name = "scores"; w.PeekOutput(name);'),
        ("", 'w.PeekOutput(Time.time > 1 ? "wrong" : "scores");'),
        ("", "int i = 5; while (i > 1) i--; w.PeekOutput(i);"),
        ("", 'var name = "wrong"; Pick(ref name); w.PeekOutput(name);'),
        ("", 'var name = "wrong"; Pick(); w.PeekOutput(name); void Pick() { name = "scores"; }'),
        ('string name = "wrong"; public void Set(string given) => name = given;', "w.PeekOutput(name);"),
        ("public bool masks;", 'if (masks) w.PeekOutput("masks");'),
        ('public bool masks; void Read(Worker w) => w.PeekOutput("masks");', "if (!masks) return; Read(w);"),
        ("public enum Kind { A, B } public Kind kind;", "switch (kind) { case Kind.B: w.PeekOutput(5); break; }"),
        ("", "if (ModelLoader.Load(net).outputs.Count > 2) w.PeekOutput(2);"),
        ("", "var has = ModelLoader.Load(net).outputs.Count > 2; if (!has) return; w.PeekOutput(2);"),
        ("", "try { w.PeekOutput(2); } catch (Exception) { }"),
        ("", '// w.PeekOutput("wrong");\nvar text = "w.PeekOutput(9)";'),
        ("", "\n#if UNITY_ANDROID && !UNITY_EDITOR\nw.PeekOutput(9);\n#else\nw.PeekOutput(0);\n#endif"),
        ("", "var t = new Tensor<float>(new TensorShape(192)); t.Reshape(new TensorShape(1, 3, 8, 8)); w.Schedule(t);"),
        ("", "var shape = new TensorShape(1, 3, 0, 8); shape[2] = 8; w.Schedule(new Tensor<float>(shape));"),
        ("", "w.Schedule(new Tensor<float>(new TensorShape(64, 3, 8, 8)));"),
        ("", "w.Schedule(TextureConverter.ToTensor(texture, new TextureTransform()));"),
        (
            "TextureTransform how = new(); void Awake() => how.SetTensorLayout(0, 2, 3, 1);",
            "w.Schedule(TextureConverter.ToTensor(texture, how.SetDimensions(3, 8, 8).SetTensorLayout(0, 2, 3, 1)));",
        ),
        (
            "",
            "var how = new TextureTransform().SetDimensions(9); Package.Fit(ref how);"
            " w.Schedule(TextureConverter.ToTensor(texture, how));",
        ),
        ("", "for (int i = 0; i < 3; i++) { if (i == 2) break; w.PeekOutput(i); }"),
        ("", "for (int i = 0; i < 3; i++) if (i < 2) w.PeekOutput(i);"),
        ("", "Package.Feed(w); w.Schedule();"),
        ("public Worker shared;", "shared = w; w.Schedule();"),
        ("", "if (w.PeekOutput(1) as Tensor<float> == null) Use(w.PeekOutput(1) as Tensor<int>);"),
        (
            "class Job { public void PeekOutput(string name) { } }",
            'new Job().PeekOutput("x"); animator.SetInput("x", 1);',
        ),
    ],
)
def test_what_may_be_right_is_no_fault(project, members, lines):
    runner(project, f"{WORKER}\n{lines}", members)
    assert faults(project.check()) == []


@pytest.mark.parametrize(
    "lines",
    [
        'try { w.PeekOutput("wrong"); } catch (Exception e) { Debug.LogError(e); }',
        'if (Time.time > 1) w.PeekOutput("scores"); else w.PeekOutput("wrong");',
        '\n#if MY_SYMBOL\nw.PeekOutput("wrong");\n#endif',
        'w.PeekOutputBuffer("wrong");',
    ],
)
def test_what_may_be_meant_is_a_warning(project, lines):
    runner(project, f"{WORKER} {lines}")
    assert [fault[:2] for fault in faults(project.check())] == [("output-unknown", "warning")]


def test_a_saved_size_of_two_numbers_is_followed(project):
    feed = "w.Schedule(new Tensor<float>(new TensorShape(1, 3, size.x, size.y)));"
    runner(project, f"{WORKER} {feed}", "public Vector2Int size = new(8, 8);", size={"x": 8, "y": 9})
    assert faults(project.check()) == [("tensor-shape", "error", 6)]


@pytest.mark.parametrize(
    ("members", "lines", "other"),
    [
        ("Queue<Worker> pool = new();", "pool.Enqueue(w); pool.Dequeue().PeekOutput(9);", ""),
        ("Dictionary<int, Worker> all = new();", "all[0] = w; all.TryGetValue(0, out var v); v.CopyOutput(9);", ""),
        ("", f"var v = Pool.Take(w); v.Schedule({IMAGE});", ""),
        ("public Worker worker;", "worker = w;", "class Menu { Runner r; void Show() => r.worker.PeekOutput(9); }"),
        ("public bool masks;", "if (masks) w.PeekOutput(9);", ""),
    ],
)
def test_a_call_that_no_worker_was_followed_to_is_counted(project, members, lines, other):
    runner(project, f"{WORKER} {lines} job.Schedule(); command.Execute();", members)
    project.script("Menu", other)
    report = project.check()
    assert (faults(report), report["not_checked"]["calls"]) == ([], 1)


def test_a_type_of_the_same_name_elsewhere_is_not_parsed(project):
    """Parsing every file that says Input or Config would take minutes in a large game."""
    wrapper = "namespace Ai { class Eye { public class Input { Worker w; } } class Config { Worker w; } }"
    runner(project, "", others=wrapper)
    project.script("Player", "class Player : MonoBehaviour { void Update() { Input.GetKey(Config.Jump); } }")
    project.script("Config", "namespace Menu { class Config { } }")
    project.script("User", "using Ai; class User { Eye.Input given; }")
    codebase = Codebase(project.root.glob("Assets/*.cs"))
    assert {user.name for user in codebase.users_of(RUNNING_WORDS)[1]} == {"Eye", "Input", "Config", "User"}
    assert codebase.source.cache_info().currsize == 2


def test_a_field_that_another_script_sets_is_unknown(project):
    runner(project, f"{WORKER} w.PeekOutput(output);", 'public string output = "wrong";')
    project.script("Menu", 'class Menu : MonoBehaviour { Runner r; void Awake() { r.output = "scores"; } }')
    report = project.check()
    assert (faults(report), report["not_checked"]["calls"]) == ([], 1)
    assert report.finding("script-not-followed")["line"] == 6
    assert project.run().stdout.endswith("not checked: 1 script call\n")


def test_a_model_is_followed_through_an_asset_a_wrapper_and_an_extension(project):
    settings = project.script(
        "Set", "using Unity.InferenceEngine; class Set : ScriptableObject { public ModelAsset m; }"
    )
    asset = project.asset("Assets/Resources/Sets/Small.asset")
    asset.component(0, settings, m=reference("Assets/Other.onnx"))
    project.model(net("boxes"), "Assets/Other.onnx")
    wrapper = """using Unity.InferenceEngine;
        class Detector { Worker w;
            public Detector(Set set) => w = new Worker(ModelLoader.Load(set.m), BackendType.GPUPixel);
            public void Run(string name) => w.Fetch(name); }
        static class More { public static void Fetch(this Worker w, string name) => w.PeekOutput(name); }"""
    project.script("Detector", wrapper)
    start = 'detector = new Detector(Resources.Load<Set>("sets/small"));'
    runner(project, start, 'Detector detector; void Update() { detector.Run("boxes"); detector.Run("scores"); }')
    report = project.check()
    assert (faults(report), backends(report, "Assets/Other.onnx")) == ([("output-unknown", "error", 5)], ["gpu-pixel"])
    assert "Other.onnx has no output 'scores'" in report.finding("script-output-unknown")["message"]


def test_each_instance_is_judged_with_its_own_model(project):
    guid = runner(project, f'{WORKER} w.PeekOutput("scores");')
    project.model(net("boxes"), "Assets/Other.onnx")
    prefab = project.asset("Assets/Runner.prefab")
    component = prefab.component(prefab.game_object(), guid, net=reference(NET))
    assert faults(project.check()) == []
    project.asset("Assets/Level.unity").instance(prefab.name, [(component, "net", reference("Assets/Other.onnx"))])
    assert faults(project.check()) == [("output-unknown", "error", 6)]


def test_a_base_class_and_a_partial_class_are_followed(project):
    runner(project, "")
    head = "using Unity.InferenceEngine; abstract partial class Base"
    project.script("Base", f"{head} : MonoBehaviour {{ void Start() {{ {WORKER}\nw.PeekOutput(Name); }} }}")
    project.script("Base.Fields", f"{head} {{ public ModelAsset net; protected abstract string Name {{ get; }} }}")
    guid = project.script("Heir", 'class Heir : Base { protected override string Name => "wrong"; }')
    scene = project.asset("Assets/Level.unity")
    scene.component(scene.game_object(), guid, net=reference(NET))
    assert faults(project.check()) == [("output-unknown", "error", 2)]


def test_the_games_own_worker_class_is_not_the_runtimes(project):
    own = "class Worker { public Worker(Model m, BackendType b) { } public void PeekOutput(string name) { } }"
    runner(project, f'{WORKER} w.PeekOutput("wrong");', others=own)
    assert faults(project.check()) == []


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (f'w.Schedule({IMAGE}); w.PeekOutput(2); w.PeekOutput("scores"); w.PeekOutput("output_2");', []),
        ('w.PeekOutput("output_0");', [("output-unknown", "error", 7)]),
        ('w.PeekOutput("output_3");', [("output-unknown", "error", 7)]),
        (f'w.SetInput("image", {IMAGE});', []),
        (f'w.SetInput("input_0", {IMAGE});', [("input-unknown", "error", 7)]),
        ("var labels = w.PeekOutput(1) as Tensor<float>;", [("tensor-type", "error", 7)]),
        ("w.PeekOutput(3);", [("output-unknown", "error", 7)]),
        ("w.Schedule(new Tensor<float>(new TensorShape(1, 3, 9, 9)));", [("tensor-shape", "error", 7)]),
        ("var extra = outputs[2];", [("output-unknown", "error", 7)]),
    ],
)
def test_a_graph_that_the_script_extends_has_its_own_outputs(project, lines, expected):
    graph = (
        "var m = ModelLoader.Load(net); var g = new FunctionalGraph(); var x = g.AddInput(m, 0); "
        "var outputs = Functional.Forward(m, 2 * x - 1); m = g.Compile(outputs[0], outputs[1], x); "
        "var w = new Worker(m, BackendType.GPUCompute);"
    )
    runner(project, f"{graph}\n{lines}")
    report = project.check()
    assert (faults(report), backends(report)) == (expected, ["gpu-compute"])


@pytest.mark.parametrize(
    ("release", "outputs", "name", "is_wrong"),
    [
        ("2.1.3", "m = g.Compile(y[0], y[1]);", "output_1", False),
        ("2.1.3", "m = g.Compile(y[0], y[1]);", "scores", True),
        ("2.1.3", "m = g.Compile(y);", "output_7", False),
        ("2.1.3", "m = g.Compile(y);", "best", True),
        ("2.1.3", "g.Compile(y[0], y[1]); m = g.Compile(y[1]);", "output_0", False),
        ("2.4.0", "m = g.Compile(y);", "scores", False),
        ("2.4.0", "m = g.Compile(y[0].Float());", "scores", False),
        ("2.4.0", "m = g.Compile(Functional.Relu(y[0]));", "output_1", True),
        ("2.4.0", 'g.AddOutput(y[1], "best"); m = g.Compile();', "best", False),
        ("2.4.0", 'g.AddOutput(y[1], "best"); m = g.Compile();', "output_0", True),
        ("2.4.0", 'if (Ask()) g.AddOutput(y[1], "best"); m = g.Compile();', "best", False),
        ("2.4.0", "g.AddOutput(y[1], Ask()); m = g.Compile();", "best", False),
    ],
)
def test_a_built_graph_names_its_outputs_by_release(project, release, outputs, name, is_wrong):
    graph = (
        "var m = ModelLoader.Load(net); var g = new FunctionalGraph(); var y = Functional.Forward(m, g.AddInputs(m));"
    )
    runner(project, f'{graph} {outputs} new Worker(m, BackendType.CPU).PeekOutput("{name}");')
    project.manifest({"com.unity.sentis" if release == "2.1.3" else "com.unity.ai.inference": release})
    assert faults(project.check()) == [("output-unknown", "error", 6)] * is_wrong


@pytest.mark.parametrize(("caught", "is_wrong"), [("OperationCanceledException", True), ("Exception", False)])
def test_only_a_catch_that_could_be_meant_for_the_call_excuses_it(project, caught, is_wrong):
    runner(project, f'{WORKER} try {{ w.PeekOutput("wrong"); }} catch ({caught}) {{ }}')
    assert faults(project.check()) == [("output-unknown", "error", 6)] * is_wrong


@pytest.mark.parametrize("tensor", ["new Tensor(1, Ask(), Ask(), 4)", "new Tensor(picture, 4)"])
def test_the_channels_of_an_image_of_unknown_size(project, tensor):
    start = f"ModelLoader.Load(net).CreateWorker().Execute({tensor});"
    members = "public Texture2D picture; int Ask() => Screen.width;"
    runner(project, start, members, namespace="Unity.Barracuda")
    assert faults(project.check()) == [("tensor-shape", "warning", 6)]
    runner(project, start.replace("4", "3"), members, namespace="Unity.Barracuda")
    report = project.check()
    assert (faults(report), report["not_checked"]["calls"]) == ([], 1)


def test_an_empty_path_is_no_missing_model(project):
    load = 'ModelLoader.Load(Application.streamingAssetsPath + "/" + file);'
    runner(project, f"if (!string.IsNullOrEmpty(file)) {load}", 'string file = "";')
    assert faults(project.check()) == []


@pytest.mark.parametrize(
    "edit", ['m.AddLayer(new Softmax("more", "scores"));', 'm.outputs.Add("more");', "new ModelBuilder(m);"]
)
def test_an_edited_model_is_unknown(project, edit):
    lines = f'var m = ModelLoader.Load(net); {edit} WorkerFactory.CreateWorker(BackendType.CPU, m).PeekOutput("more");'
    runner(project, lines, namespace="Unity.Sentis")
    assert faults(project.check()) == []


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ('w.Execute(new Dictionary<string, Tensor> { { "a", t }, { "b", t } });', []),
        ('w.Execute(new Dictionary<string, Tensor> { ["a"] = t });', [("input-unset", "error")]),
        (
            'var d = new Dictionary<string, Tensor>(); d["a"] = t; d.Add("c", t); w.Execute(d);',
            [("input-unknown", "error")],
        ),
        ('w.SetInput("a", t); w.SetInput("b", t); w.SetInput("c", t); w.Execute();', [("input-unknown", "warning")]),
        (
            'w.SetInput("a", t); w.SetInput("b", TensorFloat.Zeros(new TensorShape(1, 3)));',
            [("tensor-shape", "warning")],
        ),
        ("var d = new Dictionary<string, Tensor>(); foreach (var n in Names()) d[n] = t; w.Execute(d);", []),
    ],
)
def test_sentis_1(project, lines, expected):
    start = f"{OLD_WORKER} var t = new TensorFloat(new TensorShape(1, 2), data); {lines}"
    runner(project, start, namespace="Unity.Sentis", model=two_inputs())
    assert [fault[:2] for fault in faults(project.check())] == expected


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ('w.Execute(new Tensor(1, 8, 8, 3)).PeekOutput("scores");', []),
        ("w.Execute(new Tensor(4, 8, 8, 3, data)); w.Execute(new Tensor(texture, 3));", []),
        ("w.Execute(new Tensor(1, 8, 8, 4));", [("tensor-shape", "warning")]),
        ('w.PeekOutput("inner");', []),
        ('w.Execute(t).CopyOutput("wrong");', [("output-unknown", "error")]),
    ],
)
def test_barracuda(project, lines, expected):
    runner(project, f"{BARRACUDA_WORKER} {lines}", namespace="Unity.Barracuda")
    assert [fault[:2] for fault in faults(project.check())] == expected


@pytest.mark.parametrize(
    ("namespace", "worker", "saved", "expected"),
    [
        ("Unity.InferenceEngine", "new Worker(m, backend)", 257, ["gpu-pixel"]),
        ("Unity.InferenceEngine", "new Worker(m, backend)", 512, ["cpu"]),
        ("Unity.InferenceEngine", "new Worker(m, DeviceType.GPU)", 0, ["gpu-compute"]),
        (
            "Unity.InferenceEngine",
            "new Worker(m, Has() ? BackendType.GPUCompute : backend)",
            512,
            ["cpu", "gpu-compute"],
        ),
        ("Unity.Sentis", "WorkerFactory.CreateWorker(backend, m, true)", 257, ["gpu-compute"]),
        ("Unity.Sentis", "WorkerFactory.CreateWorker(backend, m)", 258, ["gpu-pixel"]),
        ("Unity.Barracuda", "m.CreateWorker()", 0, ["gpu-compute"]),
        ("Unity.Barracuda", "net.CreateWorker(WorkerFactory.Device.CPU)", 0, ["cpu"]),
    ],
)
def test_the_back_end_comes_from_the_script(project, namespace, worker, saved, expected):
    start = f"var m = ModelLoader.Load(net); var w = {worker};"
    runner(project, start, "public BackendType backend = BackendType.GPUCompute;", namespace=namespace, backend=saved)
    assert backends(project.check()) == expected


def test_inspect_and_convert_take_the_same_back_end_unless_one_is_named(project):
    runner(project, WORKER.replace("CPU", "GPUPixel"))
    assert backends(project.check("--backend", "cpu")) == ["cpu"]
    inspected = json.loads(mlcheck("inspect", project.root / NET, "--format", "json").stdout)
    assert [entry["backend"] for entry in inspected["models"][0]["targets"]] == ["gpu-pixel"]


@pytest.mark.parametrize(
    ("release", "device", "expected"), [("2.0.1", 1, "gpu-compute"), ("2.0.1", 3, "cpu"), ("3.0.0", 3, "gpu-pixel")]
)
def test_the_back_end_comes_from_an_agents_device(project, release, device, expected):
    project.manifest({"com.unity.ml-agents": release})
    project.asset().agent(m_InferenceDevice=device)
    assert backends(project.check(), "Assets/Policy.onnx") == [expected]


@pytest.mark.parametrize(
    "path",
    [
        'Application.streamingAssetsPath + "/Net.onnx"',
        'Path.Combine(Application.persistentDataPath, "Net.ONNX")',
        '$"{Application.dataPath}/{name}.onnx"',
        'File.OpenRead(folder + "/Net.onnx")',
        'new FileStream("Net.onnx", FileMode.Open)',
    ],
)
def test_onnx_cannot_be_loaded_by_path(project, path):
    runner(project, f"ModelLoader.Load({path});")
    assert faults(project.check()) == [("onnx-loaded-by-path", "error", 6)]


@pytest.mark.parametrize(
    ("taught", "release", "severity"),
    [("Mish", "1.3.0-pre.3", "warning"), ("Other", "1.3.0-pre.3", "error"), ("Mish", "1.6.0-pre.1", "error")],
)
def test_an_operator_that_a_script_teaches_to_the_importer(project, taught, release, severity):
    layer = f'[OpImport("{taught}")] class Layer : IOpImporter {{ }}'
    runner(project, "", namespace="Unity.Sentis", others=layer, model=policy(activation="Mish", opset=18))
    project.manifest({"com.unity.sentis": release})
    assert project.check().finding("unsupported-operator")["severity"] == severity


def test_a_model_that_is_loaded_by_name(project):
    path = project.model(net(), "Assets/Art/Resources/Nets/Eye.onnx")
    load = 'var m = ModelLoader.Load(Resources.Load("Nets/Eye") as ModelAsset);'
    runner(project, f'{load}\nnew Worker(m, BackendType.CPU).PeekOutput("wrong");')
    assert faults(project.check()) == [("output-unknown", "error", 7)]
    path.unlink()
    assert faults(project.check()) == [("model-missing", "error", 6)]
    path.with_suffix(".onnx.meta").unlink()
    assert faults(project.check()) == [("model-missing", "warning", 6)]


def test_a_dead_reference_in_a_scripts_field_is_an_error(project):
    members = (
        "public Texture icon; public List<Level> levels; [Serializable] public struct Level { public ModelAsset net; }"
    )
    runner(project, "", members, icon=reference("Assets/Gone.png"), levels=[f"net: {reference('Assets/Gone.onnx')}"])
    report = project.check()
    finding = report.finding("dead-model-field")
    assert (report.exit_code, "Runner.levels[0].net is null" in finding["message"]) == (1, True)
    assert guid_of("Assets/Gone.onnx") in project.line(finding)


def test_a_dead_reference_that_every_instance_overrides_is_a_warning(project):
    prefab = project.asset("Assets/Runner.prefab")
    component = prefab.component(prefab.game_object(), runner(project, ""), net=reference("Assets/Gone.onnx"))
    project.asset("Assets/Level.unity").instance(prefab.name, [(component, "net", reference(NET))])
    assert project.check().raised == [("dead-model-field", "warning")]


@pytest.mark.parametrize(
    ("platform", "start", "expected"),
    [
        ("Web", WORKER.replace("CPU", "GPUCompute"), [("platform-backend", "warning")]),
        ("webgl", WORKER.replace("BackendType.CPU", "DeviceType.GPU"), []),
        ("android", WORKER.replace("CPU", "GPUCompute"), []),
        (
            "android",
            "ModelLoader.Load(Application.streamingAssetsPath + name);",
            [("platform-streaming-assets", "warning")],
        ),
    ],
)
def test_platforms_add_what_the_manual_says(project, platform, start, expected):
    runner(project, start)
    assert project.check().raised == []
    project.write("mlcheck.toml", f'platforms = ["{platform}"]')
    report = project.check()
    assert report.raised == expected
    assert all("not measured" in report.finding(rule)["message"] for rule, _ in expected)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_script_as_other_editors_save_it(project, encoding):
    runner(project, f'// größe\n{WORKER}\nw.PeekOutput("wrong");')
    source = (project.root / "Assets/Runner.cs").read_text("utf-8")
    project.write("Assets/Runner.cs", source.replace("\n", "\r\n").encode(encoding))
    assert faults(project.check()) == [("output-unknown", "error", 8)]


def test_a_script_past_the_limits_is_unknown(project, monkeypatch):
    runner(project, f"{WORKER} w.PeekOutput({'(' * 2000}9{')' * 2000});")
    assert "too long to follow" in project.check().finding("script-not-followed")["message"]
    monkeypatch.setattr(limits, "SCRIPT_STEPS", 3)
    runner(project, f"{WORKER} w.PeekOutput(9);")
    assert "too long to follow" in project.check().finding("script-not-followed")["message"]


def test_seeded_damage_to_a_script_gives_a_report(project):
    start = f"""{WORKER} foreach (var n in names) w?.SetInput($"a{{n}}", {IMAGE});
        switch (size) {{ case 1: w.Schedule(); break; }}"""
    runner(project, start, 'public int size; string[] names = { "a" }; int Size { get => (int)-size++; }')
    words, dice = (project.root / "Assets/Runner.cs").read_text().split(" "), random.Random(0)
    for _ in range(40):
        damaged = [dice.choice(["", "(", "}", "=>", "new", '"']) if dice.random() < 0.05 else word for word in words]
        project.write("Assets/Runner.cs", " ".join(damaged))
        assert project.check().exit_code in (0, 1)


@pytest.mark.parametrize(("release", "right", "wrong"), [("2.3.0", "y", "y:0"), ("2.4.0", "y:0", "y")])
def test_tensorflows_suffix_is_part_of_a_name_where_the_importer_keeps_it(project, release, right, wrong):
    exported = model('(float[batch, 3, 8, 8] x) => (float[batch, 3, 8, 8] "y:0") { "y:0" = Relu(x) }')
    start = f'{WORKER} w.Schedule({IMAGE}); w.PeekOutput("{right}");\nw.PeekOutput("{wrong}");'
    runner(project, start, model=exported)
    project.manifest({"com.unity.ai.inference": release})

    assert faults(project.check()) == [("output-unknown", "error", 7)]


@pytest.mark.parametrize(("producer", "right", "wrong"), [("tf2onnx", "y", "y:0"), ("keras2onnx", "y:0", "y")])
def test_barracuda_drops_the_suffix_only_for_tf2onnx(project, producer, right, wrong):
    exported = model('(float[batch, 2] x) => (float[batch, 2] "y:0") { "y:0" = Relu(x) }', 11)
    exported.producer_name = producer
    start = f'{BARRACUDA_WORKER} w.Execute(new Tensor(1, 2)); w.PeekOutput("{right}");\nw.PeekOutput("{wrong}");'
    runner(project, start, namespace="Unity.Barracuda", model=exported)

    assert faults(project.check()) == [("output-unknown", "error", 7)]


def test_a_model_is_found_by_name_however_its_accent_is_encoded(project):
    project.model(net(), "Assets/Resources/Cafe\u0301.onnx")
    load = 'var m = ModelLoader.Load(Resources.Load("Caf\u00e9") as ModelAsset);'
    runner(project, f'{load}\nnew Worker(m, BackendType.CPU).PeekOutput("wrong");')
    assert faults(project.check()) == [("output-unknown", "error", 7)]
