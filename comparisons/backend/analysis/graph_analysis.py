"""`GraphAnalyzer` answers the questions of `core.structure.GraphAnalysis` for one model with its numbers."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse

from ....closed_form.validation import Array
from ...core.structure import ArrayFunctions, Block, EpigraphForm, Factor, QuantityProperties
from ..model_graph import ModelGraph
from .builders import list_indices
from .cells import CellAssessor
from .derivatives import is_kink
from .epigraph import EpigraphExpressions, list_wall_slacks
from .expression import Node, Op, evaluate_nodes, sort_nodes
from .factors import tabulate_terms
from .features import Feature, Kind, list_features
from .model_expressions import ModelExpressions, is_elementwise
from .properties import Form, classify_nodes, split_terms, trace_dependence
from .rare_values import bound_rare_values
from .roots import list_feature_roots, list_residuals, stack_joint_roots

_MAX_DEPENDENCE_SIZE = 2e8  # coordinates × elements of all nodes, in bytes; a larger model is one block
_CHUNK_ELEMENTS = 4_000_000  # of all nodes in one batch of points: tens of megabytes


def _create_functions(outputs: Sequence[Node]) -> ArrayFunctions:
    nodes = sort_nodes(outputs)
    chunk_size = max(1, _CHUNK_ELEMENTS // max(1, sum(node.size for node in nodes)))

    def evaluate(points: Array) -> list[Array]:
        results = [np.empty((len(points), *node.shape)) for node in outputs]
        for start in range(0, len(points), chunk_size):
            values = evaluate_nodes(nodes, points[start : start + chunk_size])
            for result, node in zip(results, outputs, strict=True):
                result[start : start + chunk_size] = values[node]
        return results

    return evaluate


class GraphAnalyzer:
    """Everything is computed on first use. The arguments but `get_shape` are those of `ModelExpressions`."""

    def __init__(
        self,
        graph: ModelGraph,
        numbers: Sequence[Any],
        limits: Array,
        terms: Sequence[bool],
        get_shape: Callable[[str], tuple[int, ...]],
    ) -> None:
        self._graph, self._coordinate_count, self._get_shape = graph, limits.shape[1], get_shape
        self._expressions = ModelExpressions(graph, numbers, limits, terms)
        self._outputs = [self._expressions.log_density, self._expressions.log_jacobian]
        self._nodes = sort_nodes([*self._outputs, *self._expressions.variables.values()])
        self._transform_nodes = set(sort_nodes([self._outputs[1], *self._expressions.variables.values()]))
        self._forms: dict[tuple[bool, bool], dict[Node, Form]] = {}
        self._dependence: dict[Node, Array] = {}
        self._blocks: dict[bytes, Block] = {}
        self._epigraph_forms: dict[bytes, EpigraphForm | None] = {}
        self._quantities: dict[str, Node] = {}
        self._quantity_properties: dict[str, QuantityProperties] = {}

    def _classify(
        self, outputs: Iterable[Node], *, is_constrained: bool, is_conditional: bool = True
    ) -> dict[Node, Form]:
        is_conditional = is_conditional or self._coordinate_count == self._graph.continuous_count
        forms = self._forms.setdefault((is_constrained, is_conditional), {})
        classify_nodes(
            sort_nodes(outputs, stop=forms), forms, is_constrained=is_constrained, is_conditional=is_conditional
        )
        return forms

    @cached_property
    def _is_traceable(self) -> bool:
        return self._coordinate_count * sum(node.size for node in self._nodes) <= _MAX_DEPENDENCE_SIZE

    def _trace(self, node: Node) -> Array:
        """Which elements depend on each coordinate, or may. Shape (coordinate, element)."""
        if self._coordinate_count == 1 or not self._is_traceable:
            return np.broadcast_to((node.lower != node.upper).ravel(), (self._coordinate_count, node.size))
        if node not in self._dependence:
            sources = np.eye(self._coordinate_count, dtype=bool)
            trace_dependence(sort_nodes([node], stop=self._dependence), sources, self._dependence)
        return self._dependence[node].reshape(self._coordinate_count, -1)

    def _depends_on(self, node: Node, coordinates: Array) -> bool:
        return len(coordinates) == self._coordinate_count or bool(self._trace(node)[coordinates].any())

    @cached_property
    def _terms(self) -> list[tuple[Node, Array]]:
        """The terms of the log density, without the Jacobian, and their flattened weights."""
        return [(node, weights.ravel()) for node, weights in split_terms(self._nodes, self._outputs[:1])]

    def _list_features(self, output: Node) -> list[Feature]:
        nodes = sort_nodes([output], stop=self._transform_nodes)
        return list_features(nodes, [self._classify([output], is_constrained=each) for each in (False, True)])

    @cached_property
    def _features(self) -> list[Feature]:
        return self._list_features(self._outputs[0])

    def _select_features(self, features: Iterable[Feature], coordinates: Array) -> list[Feature]:
        return [feature for feature in features if self._depends_on(feature.node, coordinates)]

    @cached_property
    def independent_blocks(self) -> Sequence[Array]:
        """The connected components of the graph that joins each term to the coordinates on which it depends."""
        if self._coordinate_count == 1 or not self._is_traceable:
            return [np.arange(self._coordinate_count)]
        scopes = [self._trace(node)[:, weights != 0] for node, weights in self._terms]
        for name, node in self._expressions.variables.items():
            scope = self._trace(node)
            is_separable = is_elementwise(self._graph.graphs.transforms.get(name))
            scopes.append(scope if is_separable else scope.any(axis=1, keepdims=True))
        incidence = sparse.csr_array(np.hstack(scopes))
        bipartite = sparse.block_array([[None, incidence], [incidence.T, None]])
        labels = sparse.csgraph.connected_components(bipartite, directed=False)[1][: self._coordinate_count]
        return [np.flatnonzero(labels == label) for label in np.unique(labels)]

    def _list_constrained_indices(self, coordinates: Array) -> Array:
        is_selected = np.zeros(self._coordinate_count, dtype=bool)
        is_selected[coordinates] = True
        masks = []
        for variable in self._graph.free.values():
            mask, size = is_selected[variable.coordinates], variable.constrained.stop - variable.constrained.start
            masks.append(mask if len(mask) == size else np.full(size, mask.all()))
        return np.flatnonzero(np.concatenate(masks))

    def _test_terms(self, coordinates: Array, *, is_constrained: bool) -> tuple[bool, bool]:
        """Whether the terms that depend on `coordinates` are all quadratic, and whether they are all concave."""
        forms = self._classify(self._outputs, is_constrained=is_constrained)
        if len(coordinates) == self._coordinate_count:
            total = forms[self._outputs[0]]
            return bool(total.degree <= 2), bool(total.concave)
        is_quadratic = is_concave = True
        for node, weights in self._terms:
            is_relevant = (weights != 0) & self._trace(node)[coordinates].any(axis=0)
            degree, convex, concave = (np.broadcast_to(field, node.shape).ravel() for field in forms[node][:3])
            is_quadratic &= bool((degree <= 2)[is_relevant].all())
            is_concave &= bool(np.where(weights > 0, concave, convex)[is_relevant].all())
        return is_quadratic, is_concave

    def describe_block(self, coordinates: Array) -> Block:
        if (key := coordinates.tobytes()) not in self._blocks:
            self._blocks[key] = self._create_block(coordinates)
        return self._blocks[key]

    def _create_block(self, coordinates: Array) -> Block:
        variables = {
            name: node for name, node in self._expressions.variables.items() if self._depends_on(node, coordinates)
        }
        is_gaussian = is_concave = False
        is_continuous = coordinates < self._graph.continuous_count
        if is_continuous.any():
            is_quadratic, is_concave = self._test_terms(coordinates, is_constrained=False)
            # Only the identity, a linear map and the exponential have a log Jacobian that is affine.
            forms = [self._classify([node], is_constrained=False)[node] for node in variables.values()]
            is_gaussian = (
                is_quadratic
                and bool(is_continuous.all())
                and all(np.all((f.degree <= 1) | (f.log_convex & f.log_concave)) for f in forms)
            )
            if not (is_concave or is_gaussian):
                is_concave = self._test_terms(coordinates, is_constrained=True)[1]
            is_concave = is_concave and all(node.data for node in variables.values())
        has_jumps = any(
            node.op is Op.REQUIRE and node.is_continuous and self._depends_on(node, coordinates) for node in self._nodes
        )
        # A concave function has no spike, and no jump but at the boundary of its convex support.
        features = (
            []
            if is_gaussian or (is_concave and is_continuous.all())
            else self._select_features(self._features, coordinates)
        )
        return Block(
            coordinates,
            self._list_constrained_indices(coordinates),
            is_gaussian=is_gaussian,
            is_concave=is_gaussian or (is_concave and bool(is_continuous.all())),
            is_concave_in_each_state=is_concave,
            has_features=bool(features),
            has_jumps=has_jumps or any(feature.kind in (Kind.JUMP, Kind.STEP) for feature in features),
            is_analysed=not any(node.op is Op.OPAQUE and self._depends_on(node, coordinates) for node in self._nodes),
            has_null_sets=any(
                node.is_continuous and self._depends_on(node, coordinates)
                for node in self._expressions.null_set_operands
            ),
        )

    def _get_quantity(self, name: str) -> Node:
        if name not in self._quantities:
            self._quantities[name] = self._expressions.variables.get(name) or self._expressions.lower_quantity(
                name, partial(self._get_shape, name)
            )
        return self._quantities[name]

    def describe_quantity(self, name: str) -> QuantityProperties:
        if name not in self._quantity_properties:
            node = self._get_quantity(name)
            is_continuous = np.arange(self._coordinate_count)[None] < self._graph.continuous_count
            varies: dict[Node, Array] = {}
            trace_dependence(sort_nodes([node]), is_continuous, varies, through_steps=False)
            degrees = [
                self._classify([node], is_constrained=each, is_conditional=False)[node].degree for each in (False, True)
            ]
            is_affine, is_affine_in_variables = (np.broadcast_to(each <= 1, node.shape).ravel() for each in degrees)
            self._quantity_properties[name] = QuantityProperties(
                is_affine=is_affine,
                is_affine_in_variables=is_affine_in_variables,
                is_discrete=~varies[node].ravel(),
                lower=node.lower.ravel(),
                upper=node.upper.ravel(),
                is_piecewise=node.has_atoms,
                has_features=node.op is not Op.VARIABLE and bool(self._list_features(node)),
                is_analysed=not node.is_opaque,
            )
        return self._quantity_properties[name]

    def get_dependence(self, name: str) -> Array:
        return self._trace(self._get_quantity(name))

    def create_cell_assessor(self, block: Block, names: Sequence[str] = ()) -> CellAssessor:
        features = [feature for name in names for feature in self._list_features(self._get_quantity(name))]
        features = self._select_features(
            [*features, *(self._features if block.has_features else ())], block.coordinates
        )
        forms = self._classify([*self._outputs, *(feature.argument for feature in features)], is_constrained=False)
        is_transformed = np.zeros(self._coordinate_count, dtype=bool)
        for name in self._graph.graphs.transforms:
            is_transformed[self._graph.free[name].coordinates] = True
        return CellAssessor(self._outputs[0], self._outputs[1], features, forms, is_transformed)

    def get_root_functions(self, block: Block) -> ArrayFunctions:
        features, stop = self._select_features(self._features, block.coordinates), self._transform_nodes
        nodes = [*list_feature_roots(features, stop), *stack_joint_roots(self._nodes, features, stop)]
        return _create_functions([node for node in nodes if self._depends_on(node, block.coordinates)])

    def _list_kinks_and_walls(self, coordinates: Array) -> list[Node]:
        return [
            node
            for node in sort_nodes(self._outputs[:1], stop=self._transform_nodes)
            if (is_kink(node) or node.op is Op.REQUIRE) and node.is_continuous and self._depends_on(node, coordinates)
        ]

    def has_kinks_or_walls(self, block: Block) -> bool:
        return bool(self._list_kinks_and_walls(block.coordinates))

    def get_epigraph_form(self, block: Block) -> EpigraphForm | None:
        if (key := block.coordinates.tobytes()) not in self._epigraph_forms:
            self._epigraph_forms[key] = self._create_epigraph_form(block.coordinates)
        return self._epigraph_forms[key]

    def _create_epigraph_form(self, coordinates: Array) -> EpigraphForm | None:
        log_density, coordinates = self._outputs[0], coordinates[coordinates < self._graph.continuous_count]
        nodes = self._list_kinks_and_walls(coordinates)
        kinks, walls = list(filter(is_kink, nodes)), list_wall_slacks(nodes)
        if log_density.is_opaque or not (kinks or walls):
            return None
        variables = {name: n for name, n in self._expressions.variables.items() if self._depends_on(n, coordinates)}
        # In the constrained values, a maximum on the bound of a transform is at a finite point.
        is_box = all(
            n.data and is_elementwise(self._graph.graphs.transforms.get(name)) for name, n in variables.items()
        )
        indices = {n: list_indices(n, self._graph.free[name].coordinates.start) for name, n in variables.items()}
        return EpigraphExpressions(
            log_density, kinks, walls, indices if is_box else {}, coordinates, self._coordinate_count
        )

    def get_residual_functions(self, block: Block) -> ArrayFunctions:
        nodes = list_residuals(self._outputs[:1], self._transform_nodes)
        return _create_functions([node for node in nodes if self._depends_on(node, block.coordinates)])

    def get_quantity_root_functions(self, name: str) -> ArrayFunctions:
        return _create_functions(
            list_feature_roots(self._list_features(self._get_quantity(name)), self._transform_nodes)
        )

    def bound_rare_values(self, name: str, points: Array) -> tuple[Array, Array] | None:
        node = self._get_quantity(name)
        return bound_rare_values(sort_nodes([node]), points) if node.is_piecewise and not node.is_opaque else None

    def get_phase_functions(self, block: Block) -> ArrayFunctions:
        features = self._select_features(self._features, block.coordinates)
        return _create_functions([feature.argument for feature in features if feature.kind is Kind.PERIODIC])

    def get_pole_functions(self, name: str) -> ArrayFunctions | None:
        reciprocals = [
            node
            for node in sort_nodes([self._get_quantity(name)], stop=self._transform_nodes)
            if node.op is Op.POWER and ((node.data < 0) & (node.inputs[0].lower <= 0)).any()
        ]
        nodes = list_residuals(reciprocals, self._transform_nodes)
        return _create_functions(nodes) if nodes else None

    def tabulate_factors(self, block: Block, anchor: Array, limits: Array) -> list[Factor] | None:
        if not block.is_analysed or not np.isfinite(limits).all():
            return None
        masks = [self._trace(node)[block.coordinates] & (weights != 0) for node, weights in self._terms]
        incidence = np.hstack([np.zeros((len(block.coordinates), 0), dtype=bool), *masks])
        is_used = incidence.any(axis=0)
        weights = np.concatenate([[], *(weights for _, weights in self._terms)])[is_used]
        evaluate_terms = _create_functions([node for node, _ in self._terms])

        def evaluate(states: Array) -> Array:
            points = np.tile(anchor, (len(states), 1))
            points[:, block.coordinates] = states
            return (
                np.hstack([values.reshape(len(states), -1) for values in evaluate_terms(points)])[:, is_used] * weights
            )

        scopes = [tuple(np.flatnonzero(column).tolist()) for column in incidence.T[is_used]]
        return tabulate_terms(evaluate, scopes, limits, sum(node.size for node in self._nodes))
