typedef enum { SHAPE_OK } ShapeStatus;
typedef enum { SHAPE_ROUND = 1, SHAPE_SQUARE = 2 } ShapeKind;
typedef struct { int width; double area; } ShapeBox;

#define shapeFree shapeFree_v2
ShapeStatus shapeFree(void* shape);
ShapeStatus shapeMake(ShapeKind kind, const ShapeBox* box, unsigned long* id);
const char* shapeName(float size);
