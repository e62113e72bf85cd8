"""All the scripts of a project. Parsing is slow, so a search of their text picks the few files that can matter."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache, cached_property
from pathlib import Path

from ... import limits
from ...errors import EmptyFileError, InputError
from ...files import read_bytes
from .syntax import Method, Source, TypeDeclaration, Variable, last_name, part, text, written_in

RUNTIME_NAMESPACE = re.compile(r"Unity\.(?:Barracuda|Sentis|InferenceEngine)\b")
UNITY_OBJECTS = ("MonoBehaviour", "NetworkBehaviour", "ScriptableObject", "Agent")
# An embedded copy of a runtime or of ML-Agents is the library, not the game's code.
_LIBRARY = re.compile(r"Unity\.(?:Barracuda|Sentis|InferenceEngine|MLAgents)\b(?!\.Samples)")
_HEADER = r"{}\s++@?(\w++)\s*+(?:<[^<>{{}}]{{0,200}}>\s*+)?(?::\s*+(?:\w++(?:\.|::))*+(\w++))?"
_NAMESPACE = re.compile(r"namespace\s++([\w.]++)\s*+[{;]")
_COMMENT_LINE = re.compile(r"\n[ \t]*+//[^\n]*+")
_HEADERS = [re.compile(_HEADER.format(keyword)) for keyword in ("class", "struct", "enum", "record")]


class Codebase:
    def __init__(self, paths: Iterable[Path]) -> None:
        self.texts: dict[Path, str] = {}
        self.unreadable: dict[Path, str] = {}
        for path in paths:
            try:
                data = read_bytes(path, limits.TEXT_FILE_BYTES)
            except EmptyFileError:
                continue
            except InputError as error:
                self.unreadable[path] = str(error)
                continue
            encoding = "utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
            self.texts[path] = data.decode(encoding, errors="replace").replace("\r\n", "\n").replace("\r", "\n")
        self.source = cache(self._parse)
        self._reaching_member = cache(self._find_reaching_member)
        self._building_on = cache(self._find_building_on)
        self._containing = cache(self._find_containing)
        self._namespaces_in = cache(self._find_namespaces)
        self._whole = cache(self._join_parts)
        self.resolve = cache(self._resolve)
        self.lineage = cache(self._lineage)
        self.is_written_elsewhere = cache(self._is_written_elsewhere)
        self.extensions = cache(self._extensions)

    @cached_property
    def headers(self) -> dict[str, list[tuple[Path, str]]]:
        """For each type's name, the files that seem to declare it, with the first base that each seems to give."""
        found = defaultdict(list)
        for path, code in self.texts.items():
            for header in () if _is_library(code) else _HEADERS:
                for name, base in header.findall(code):
                    found[name].append((path, base))
        return dict(found)

    def is_library(self, path: Path) -> bool:
        return _is_library(self.texts[path])

    def types_in(self, path: Path) -> list[TypeDeclaration]:
        """The game's own types that a file declares, or declares a part of."""
        return [
            self._whole(one.name, one.namespace) if one.is_partial else one
            for one in self.source(path).types
            if path in self.paths_declaring(one.name)
        ]

    def paths_declaring(self, name: str) -> list[Path]:
        return list(dict.fromkeys(path for path, _ in self.headers.get(name, ())))

    def component_in(self, path: Path) -> TypeDeclaration | None:
        """The class that Unity attaches for a script: the one named like the file, or else the first."""
        classes = [one for one in self.types_in(path) if one.kind == "class"] if path in self.texts else []
        return next((one for one in classes if one.name == path.stem), next(iter(classes), None))

    def foreign_base(self, declared: TypeDeclaration) -> str:
        """The nearest base class that is not the game's own, such as MonoBehaviour. Empty if there is none."""
        top = self.lineage(declared)[-1]
        base = top.bases[0].rpartition(".")[2] if top.bases else ""
        return "" if re.match(r"I[A-Z]", base) else base

    def is_unity_object(self, declared: TypeDeclaration) -> bool:
        base = self.foreign_base(declared)
        return base in UNITY_OBJECTS or base.endswith(("Component", "Behaviour", "Board"))

    def variable(self, declared: TypeDeclaration, name: str) -> Variable | None:
        return next((one.variables[name] for one in self.lineage(declared) if name in one.variables), None)

    def methods(self, declared: TypeDeclaration, name: str) -> list[Method]:
        """The overloads, each as the most derived class has it."""
        found: dict[tuple[str, ...], Method] = {}
        for method in (method for one in self.lineage(declared) for method in one.methods if method.name == name):
            found.setdefault(tuple(parameter.type for parameter in method.parameters), method)
        return list(found.values())

    def users_of(self, words: re.Pattern[str]) -> tuple[list[TypeDeclaration], list[TypeDeclaration]]:
        """The types that use a runtime by some words, and after them the types that build on those."""
        paths = [path for path in self._naming_a_model if words.search(self.texts[path])]
        direct = [one for path in paths for one in self.types_in(path) if _says(one, words)]
        found, latest = dict.fromkeys(direct), direct
        for _ in range(limits.SCRIPT_WRAPPERS):
            latest = [user for used in latest for user in self._building_on(used) if user not in found]
            latest = list(dict.fromkeys(latest))[: max(0, limits.SCRIPT_USERS + len(direct) - len(found))]
            found |= dict.fromkeys(latest)
        return list(dict.fromkeys(direct)), list(found)

    def methods_reaching(self, types: Iterable[TypeDeclaration], words: re.Pattern[str]) -> set[Method]:
        """The methods of some types that say certain words or use a field of such a type, and all that call them."""
        types = list(dict.fromkeys(base for declared in types for base in self.lineage(declared)))
        users: dict[str, list[Method]] = defaultdict(list)
        pending = []
        for declared in types:
            held = {
                one.name
                for owner in self.lineage(declared)
                for one in owner.variables.values()
                if words.search(one.type)
            }
            for method in (*declared.bodies, *declared.constructors):
                for word in method.words | {
                    base.name for base in self.lineage(declared) if method in declared.constructors
                }:
                    users[word].append(method)
                pending += [method] * bool(held & method.words or words.search(text(method.node)))
        found: set[Method] = set()
        while pending:
            if (method := pending.pop()) not in found:
                found.add(method)
                pending += users.pop(method.name, ())
        return found

    @cached_property
    def using_a_runtime(self) -> list[Path]:
        return [path for path, code in self.texts.items() if RUNTIME_NAMESPACE.search(code) and not _is_library(code)]

    @cached_property
    def _naming_a_model(self) -> list[Path]:
        """A search for plain words is many times quicker than one for a pattern."""
        words = ("ModelAsset", "NNModel", "ModelLoader", "Worker")
        return [path for path in self.using_a_runtime if any(word in self.texts[path] for word in words)]

    @cached_property
    def _heirs(self) -> dict[str, list[Path]]:
        found = defaultdict(list)
        for path, base in (header for headers in self.headers.values() for header in headers):
            found[base].append(path)
        return dict(found)

    def _find_building_on(self, used: TypeDeclaration) -> list[TypeDeclaration]:
        """A component is set up by Unity, so few classes build on it. A plain class is set up by its users."""
        if self.is_unity_object(used):
            handing_it_a_model = (path for path in self._naming_a_model if used.name in self.texts[path])
            paths = [*self._heirs.get(used.name, ()), *handing_it_a_model]
        else:
            paths = [path for path, code in self._containing(_spelling(used)).items() if _may_name(code, used)]
        word = re.compile(rf"\b{re.escape(used.name)}\b")
        return [one for path in paths[: limits.SCRIPT_USERS] for one in self.types_in(path) if _says(one, word)]

    def _parse(self, path: Path) -> Source:
        return Source(path, self.texts[path])

    def _find_containing(self, words: tuple[str, ...]) -> dict[Path, str]:
        texts = self._containing(words[:-1]) if words[1:] else self.texts
        return {path: code for path, code in texts.items() if words[-1] in code}

    def _find_reaching_member(self, name: str) -> dict[Path, str]:
        sign = re.compile(rf"\.{re.escape(name)}\b")
        return {path: code for path, code in self.texts.items() if sign.search(code)}

    def _find_namespaces(self, path: Path) -> list[list[str]]:
        return [name.split(".") for name in _NAMESPACE.findall(self.texts[path])]

    def _may_see(self, user: TypeDeclaration, path: Path) -> bool:
        """False if a file's types are in a namespace that `user` never spells out, which saves parsing it."""
        code = "".join(self.texts[one] for one in self.paths_declaring(user.name)) if user.is_partial else ""
        code, namespaces = code or user.source.code, self._namespaces_in(path)
        return not namespaces or any(all(word in code for word in words) for words in namespaces)

    def _join_parts(self, name: str, namespace: str) -> TypeDeclaration:
        """The parts of a partial class are joined into the first."""
        words = ("partial", *namespace.split("."))
        paths = (path for path in self.paths_declaring(name) if all(word in self.texts[path] for word in words))
        found = (one for path in paths for one in self.source(path).types if one.is_partial)
        whole, *others = (one for one in found if (one.name, one.namespace) == (name, namespace))
        for other in others:
            whole.nodes += other.nodes
            whole.bases = sorted(whole.bases + other.bases, key=lambda base: bool(re.match(r"I[A-Z]", base)))
            whole.variables |= other.variables
            whole.methods += other.methods
            whole.constructors += other.constructors
            for member in (*other.variables.values(), *other.bodies, *other.constructors):
                member.owner = whole
        return whole

    def _resolve(self, written: str, user: TypeDeclaration) -> TypeDeclaration | None:
        """The game's own type that a name stands for inside `user`. None for a library's, or if that is unclear."""
        written = user.source.aliases.get(written, written)
        qualifier, _, name = written.partition("<")[0].rpartition(".")
        paths = (path for path in self.paths_declaring(name) if self._may_see(user, path))
        candidates = list(dict.fromkeys(one for path in paths for one in self.types_in(path) if one.name == name))
        if qualifier:
            outer = qualifier.rpartition(".")[2]
            candidates = [one for one in candidates if one.namespace.endswith(qualifier) or outer in self.headers]
            return candidates[0] if len(candidates) == 1 else None
        enclosing = [one for one in candidates if f"{user.namespace}.".startswith(f"{one.namespace}.".lstrip("."))]
        deepest = max((len(one.namespace) for one in enclosing), default=0)
        for group in (
            [one for one in candidates if one.source is user.source],
            [one for one in enclosing if len(one.namespace) == deepest],
            [one for one in candidates if one.namespace in user.source.usings],
        ):
            if group:
                return group[0] if len(group) == 1 else None
        return None

    def _lineage(self, declared: TypeDeclaration) -> list[TypeDeclaration]:
        """The type and its base classes, as far as they are the game's own."""
        found = [declared]
        while len(found) < limits.BASE_CLASSES and found[-1].bases:
            base = self.resolve(found[-1].bases[0], found[-1])
            if base is None or base in found or base.kind == "interface":
                break
            found.append(base)
        return found

    def _is_written_elsewhere(self, variable: Variable, holder: TypeDeclaration) -> bool:
        """Whether code outside the class may assign a field or property of `holder`."""
        if variable.is_private or not variable.modifiers.isdisjoint(("const", "readonly")):
            return False
        lineage = self.lineage(holder)
        for path, code in self._reaching_member(variable.name).items():
            if not any(all(word in code for word in _spelling(one)) and _may_name(code, one) for one in lineage):
                continue
            for target in written_in(self.source(path).root):
                receiver = text(part(target, "expression"))
                if last_name(target) == variable.name and receiver not in ("", "this"):
                    return True
        return False

    def _extensions(self, name: str) -> list[Method]:
        sign = re.compile(rf"{re.escape(name)}\s*+(?:<[^<>()]{{0,80}}>\s*+)?\(\s*+this\b")
        paths = [path for path in self._naming_a_model if sign.search(self.texts[path])]
        methods = (method for path in paths for one in self.types_in(path) for method in one.methods)
        return [one for one in methods if one.name == name and one.parameters and one.parameters[0].modifier == "this"]


def _spelling(declared: TypeDeclaration) -> tuple[str, ...]:
    """What a file spells out to name a type: before the name, in a `using` or in its own namespace."""
    return tuple(filter(None, (*declared.namespace.split("."), declared.outer, declared.name)))


def _may_name(code: str, declared: TypeDeclaration) -> bool:
    """Names such as Input or Config are in many comments, and in the names of other types and members."""
    name, dot = re.escape(declared.name), "" if declared.namespace or declared.outer else "."
    return re.search(rf"{name}(?<![\w{dot}]{name})\b", _COMMENT_LINE.sub("", code)) is not None


def _says(declared: TypeDeclaration, words: re.Pattern[str]) -> bool:
    return declared.kind != "enum" and any(words.search(text(node)) for node in declared.nodes)


def _is_library(code: str) -> bool:
    declared = re.search(r"namespace\s++(Unity\.[\w.]++)", code)
    return bool(declared and _LIBRARY.match(declared[1]))
